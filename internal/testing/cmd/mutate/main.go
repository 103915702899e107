// Mutate shows that the tests can fail. It takes each recheck or ordering step
// out of the protocols in turn, through a build overlay that leaves the source
// alone, and prints the test that notices. It fails if none does.
//
// Run it from the module's root. An argument selects mutants by regular expression.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

func main() {
	if err := run(strings.Join(os.Args[1:], " ")); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(pattern string) error {
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var failures []error
	for _, m := range mutants {
		if !chosen.MatchString(m.name) {
			continue
		}
		catcher, err := m.try(dir)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
			catcher = "NOT CAUGHT"
		}
		fmt.Printf("%-62s %s\n", m.name, catcher)
	}
	return errors.Join(failures...)
}

// A mutant is a file with one step spoiled.
type mutant struct {
	name  string
	file  string
	tests string   // a package and a pattern for go test -run
	edits []string // pairs of old and new text; each old occurs once
}

func (m mutant) source(root string) (string, error) {
	original, err := os.ReadFile(filepath.Join(root, m.file))
	source := string(original)
	for i := 0; err == nil && i < len(m.edits); i += 2 {
		if n := strings.Count(source, m.edits[i]); n != 1 {
			err = fmt.Errorf("%s has %q %d times", m.file, m.edits[i], n)
		}
		source = strings.Replace(source, m.edits[i], m.edits[i+1], 1)
	}
	return source, err
}

var (
	started = regexp.MustCompile(`(?m)^=== RUN +(\S+)`)
	failed  = regexp.MustCompile(`--- FAIL: (\S+)`)
)

// try returns the name of the test that the mutant fails, or hangs.
func (m mutant) try(dir string) (string, error) {
	source, err := m.source(".")
	if err != nil {
		return "", err
	}
	mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	original, err := filepath.Abs(m.file)
	if err != nil {
		return "", err
	}
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	if err = errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return "", err
	}
	pkg, tests, _ := strings.Cut(m.tests, " ")
	cmd := exec.Command("go", "test", "-tags=pausepoints", "-vet=off", "-count=1", "-v", "-failfast", "-timeout=150s", "-run", tests, pkg)
	cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay) // so a program that a test builds has it too
	out, err := cmd.CombinedOutput()
	names := failed.FindAllSubmatch(out, -1)
	if names == nil {
		names = started.FindAllSubmatch(out, -1)
	}
	switch {
	case names == nil:
		return "", fmt.Errorf("no test ran:\n%s", out)
	case err == nil:
		return "", errors.New("the tests pass")
	}
	return string(names[len(names)-1][1]), nil
}
