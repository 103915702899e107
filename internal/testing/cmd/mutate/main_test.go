package main

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestEveryMutantStillApplies(t *testing.T) {
	const root = "../../../.."
	if _, err := os.Stat(root + "/go.mod"); err != nil {
		t.Skip("needs the source tree")
	}
	for _, m := range mutants {
		if _, err := m.source(root); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}

func TestOneSurvivorFailsTheRunAndHidesNoOtherVerdict(t *testing.T) {
	var together sync.WaitGroup // no verdict comes until all three are being tried
	together.Add(3)
	var out strings.Builder
	err := tryAll(t.Context(), []mutant{{name: "a"}, {name: "b"}, {name: "c"}}, 3, func(m mutant) (string, error) {
		together.Done()
		if together.Wait(); m.name == "b" {
			return "", errSurvived
		}
		return "TestIt", nil
	}, &out)
	if !errors.Is(err, errSurvived) || strings.Count(out.String(), "TestIt\n") != 2 || strings.Count(out.String(), "NOT CAUGHT") != 1 {
		t.Errorf("%v, after:\n%s", err, &out)
	}
}

func TestPatternThatSelectsNothingIsRefused(t *testing.T) {
	if run("no mutant has this name", 1, false) == nil {
		t.Error("the run passed")
	}
}
