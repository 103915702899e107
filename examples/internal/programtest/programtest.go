//go:build linux

// Package programtest runs an example's main in child processes, for its tests.
package programtest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/internal/testing/child"
)

const role = "example"

// Main is the whole of an example's TestMain.
func Main(m *testing.M, main func()) {
	child.Register(role, main)
	child.Main()
	m.Run()
}

// A Program is a running example. It is killed when the test ends.
type Program struct {
	*child.Child
	t *testing.T
}

// Start runs the example with args.
func Start(t *testing.T, args ...string) *Program { return StartUnder(t, nil, args...) }

// StartUnder runs the example as the last arguments of a wrapper, such as strace.
func StartUnder(t *testing.T, wrapper []string, args ...string) *Program {
	t.Helper()
	return &Program{child.Start(t, role, child.Options{Args: args, Wrapper: wrapper, Lifetime: 2 * time.Minute}), t}
}

// Flood sends numbered lines until the program's input is closed.
func (p *Program) Flood(prefix string) *Program {
	go func() {
		for i := 0; ; i++ {
			if _, err := fmt.Fprintf(p.Stdin, "%s-%d%s\n", prefix, i, strings.Repeat(".", i%200)); err != nil {
				return
			}
		}
	}()
	return p
}

// Kill sends SIGKILL, and fails the test if the program had exited by itself.
func (p *Program) Kill() {
	p.t.Helper()
	p.Child.Kill()
	if state := p.Reap(); state.Exited() {
		p.t.Fatalf("%v before the kill\n%s", state, &p.Stderr)
	}
}

// CheckLog fails the test unless the log holds every acknowledged line, and no
// line twice.
func CheckLog(t *testing.T, path string, acknowledged []string) {
	t.Helper()
	stored := make(map[string]bool)
	Must(t, journal.Read(path, func(text string) {
		if stored[text] {
			t.Fatalf("%q is stored twice", text)
		}
		stored[text] = true
	}))
	for _, line := range acknowledged {
		if !stored[line] {
			t.Fatalf("%q was acknowledged, and is not among the log's %d records", line, len(stored))
		}
	}
}

// Tear leaves half a record at the end of the log, as a crash in a write would.
func Tear(t *testing.T, path string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	Must(t, err)
	defer file.Close()
	_, err = file.WriteString("\x01\x02\x03\x04\x20cut short")
	Must(t, err)
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
