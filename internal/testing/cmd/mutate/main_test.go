package main

import (
	"os"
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
