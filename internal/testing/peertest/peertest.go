//go:build linux

// Package peertest runs parts of a test in child processes that share a segment.
package peertest

import (
	"fmt"
	"os"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/shm"
)

// Patience is how long a test waits for what must happen before it calls it a hang.
const Patience = child.Patience

// A Role is a child's whole life. What it prints reaches Child.Line. If it
// returns nil the child closes the segment and exits with status 0.
type Role func(seg *shm.Segment, args []string) error

// Register names a role, and returns the name. Call it from a package variable.
func Register(name string, role Role) string {
	return string(child.Register(name, func() {
		seg, err := shm.Inherit(child.File(0))
		if err == nil {
			err = role(seg, os.Args[1:])
		}
		if err == nil {
			err = seg.Close()
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "child %s %q: %v\n", name, os.Args[1:], err)
			os.Exit(1)
		}
	}))
}

// Main is [child.Main]. Call it first in TestMain.
func Main() { child.Main() }

// Segment returns an anonymous segment that is closed when the test ends.
func Segment(t testing.TB, size int) *shm.Segment {
	t.Helper()
	seg, err := shm.CreateAnonymous(size)
	check(t, err)
	t.Cleanup(func() { seg.Close() })
	return seg
}

// Attach returns another attachment to seg, which stands for another process
// in all but address space. It is closed when the test ends.
func Attach(t testing.TB, seg *shm.Segment) *shm.Segment {
	t.Helper()
	file, err := seg.File()
	check(t, err)
	defer file.Close()
	other, err := shm.Inherit(file)
	check(t, err)
	t.Cleanup(func() { other.Close() })
	return other
}

// Descriptors counts this process's open files. It starts the runtime's poller
// first, whose own two would otherwise appear with the first timer.
func Descriptors(t testing.TB) int {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	r.Close()
	w.Close()
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}

// A Child is a process that plays a role. It is killed when the test ends.
type Child = child.Child

// Start runs role in a new process attached to seg.
func Start(t testing.TB, seg *shm.Segment, role string, args ...string) *Child {
	t.Helper()
	file, err := seg.File()
	check(t, err)
	defer file.Close()
	return child.Start(t, child.Role(role), child.Options{Args: args, Files: []*os.File{file}, ShareStderr: true})
}

// StartAt runs role in a new process, whose argument is the path of the segment that it opens.
func StartAt(t testing.TB, path string, role child.Role) *Child {
	t.Helper()
	return child.Start(t, role, child.Options{Args: []string{path}})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
