package main

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

var toyModule = fstest.MapFS{
	"go.mod": {Data: []byte("module toy\n\ngo 1.26\n")},
	"toy/toy.go": {Data: []byte(`package toy

func Answer() int { return 42 }
`)},
	"toy/toy_test.go": {Data: []byte(`package toy

import (
	"os"
	"testing"
	"time"
)

// nth counts a test's runs.
func nth(t *testing.T) int {
	runs, _ := os.ReadFile(t.Name())
	os.WriteFile(t.Name(), append(runs, 0), 0o600)
	return len(runs) + 1
}

func TestAnswer(t *testing.T) {
	t.Run("is right (42)", func(t *testing.T) {
		if Answer() != 42 { t.Fail() }
	})
}
func TestWaits(t *testing.T)         { for Answer() != 42 { time.Sleep(time.Hour) } }
func TestExits(t *testing.T)         { if Answer() != 42 { os.Exit(1) } }
func TestNothing(t *testing.T)       {}
func TestBroken(t *testing.T)        { t.Fail() }
func TestSkipped(t *testing.T)       { t.Skip() }
func TestFlakesOnce(t *testing.T)    { if nth(t) == 2 { t.Fail() } }
func TestBreaksForGood(t *testing.T) { if nth(t) >= 2 { t.Fail() } }
`)},
}

func TestVerdictsOnARealModule(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "go")
	root := t.TempDir()
	if err := os.CopyFS(root, toyModule); err != nil {
		t.Fatal(err)
	}
	patient, hasty := newRunner(t.Context(), root, t.TempDir(), time.Minute), newRunner(t.Context(), root, t.TempDir(), 2*time.Second)
	wrong := edit("42", "41")
	for _, c := range []struct {
		runner  *runner
		tests   string
		edits   []string
		verdict string
		err     error
	}{
		{patient, "Answer", wrong, "TestAnswer/is_right_(42)", nil},
		{patient, "Exits", wrong, "TestExits", nil},
		{hasty, "Waits", wrong, "(hangs for ", nil},
		{patient, "Nothing", wrong, "", errSurvived},
		{patient, "Answer", edit("42", "undefined"), "", errBuild},
		{patient, "Answer", edit("absent", ""), "", errBuild},
		{patient, "Broken", wrong, "", errBaseline},
		{patient, "Skipped", wrong, "", errBaseline},
		{patient, "Absent", wrong, "", errBaseline},
		{patient, "Answer/absent", wrong, "", errBaseline},
		{patient, "FlakesOnce", wrong, "", errUnrepeatable},
		{patient, "BreaksForGood", wrong, "", errFlaky},
	} {
		verdict, err := c.runner.try(mutant{"toy", "toy/toy.go", "./toy " + c.tests, c.edits})
		if !strings.Contains(verdict, c.verdict) || !errors.Is(err, c.err) {
			t.Errorf("%s with %q: %q, %v; want %q, %v", c.tests, c.edits, verdict, err, c.verdict, c.err)
		}
	}
}
