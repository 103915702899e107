//go:build linux

// Package peertest runs parts of a test in child processes that share a segment.
package peertest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/shm"
)

// Patience is how long a test waits for what must happen before it calls it a hang.
const Patience = 60 * time.Second

const roleVariable = "WAKEUP_TEST_ROLE"

// A Role is a child's whole life. What it prints reaches Child.Line. If it
// returns nil the child closes the segment and exits with status 0.
type Role func(seg *shm.Segment, args []string) error

var roles = map[string]Role{}

// Register names a role, and returns the name. Call it from a package variable.
func Register(name string, role Role) string {
	roles[name] = role
	return name
}

// Main plays the role if this process is a child. Call it first in TestMain.
func Main() {
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the parent does
		os.Exit(1)
	}()
	seg, err := shm.Inherit(os.NewFile(3, "segment"))
	if err == nil {
		err = roles[name](seg, os.Args[1:])
	}
	if err == nil {
		err = seg.Close()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "child %s %q: %v\n", name, os.Args[1:], err)
		os.Exit(1)
	}
	os.Exit(0)
}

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

// A Child is a process that plays a role. It is killed when the test ends.
type Child struct {
	t     testing.TB
	cmd   *exec.Cmd
	lines chan string
}

// Start runs role in a new process attached to seg.
func Start(t testing.TB, seg *shm.Segment, role string, args ...string) *Child {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	file, err := seg.File()
	check(t, err)
	defer file.Close()
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.ExtraFiles, cmd.Stderr = []*os.File{file}, os.Stderr
	_, err = cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	c := &Child{t, cmd, make(chan string, 64)}
	go func() {
		defer close(c.lines)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			c.lines <- lines.Text()
		}
	}()
	t.Cleanup(c.Kill)
	return c
}

// Lines yields what the child prints, and is closed when it exits.
func (c *Child) Lines() <-chan string { return c.lines }

// Line returns the child's next line, and fails the test if there is none.
func (c *Child) Line() string {
	c.t.Helper()
	select {
	case line, ok := <-c.lines:
		if !ok {
			c.t.Fatalf("child %q ended before its next line", c.cmd.Args[1:])
		}
		return line
	case <-time.After(Patience):
		c.t.Fatalf("child %q hangs", c.cmd.Args[1:])
		return ""
	}
}

// Expect fails the test unless the child's next line is want.
func (c *Child) Expect(want string) {
	c.t.Helper()
	if got := c.Line(); got != want {
		c.t.Fatalf("child said %q, want %q", got, want)
	}
}

// Stop returns once the child is stopped.
func (c *Child) Stop() {
	c.t.Helper()
	check(c.t, c.cmd.Process.Signal(syscall.SIGSTOP))
	for {
		if _, err := syscall.Wait4(c.cmd.Process.Pid, nil, syscall.WUNTRACED, nil); err != syscall.EINTR {
			check(c.t, err)
			return
		}
	}
}

// Continue undoes Stop.
func (c *Child) Continue() { check(c.t, c.cmd.Process.Signal(syscall.SIGCONT)) }

// Kill returns once the child is dead.
func (c *Child) Kill() {
	if c.cmd.ProcessState == nil {
		_ = c.cmd.Process.Kill() // it may have exited already
		_ = c.reap()
	}
}

// Wait fails the test unless the child exits with status 0.
func (c *Child) Wait() {
	c.t.Helper()
	hang := time.AfterFunc(Patience, func() { _ = c.cmd.Process.Signal(syscall.SIGQUIT) })
	defer hang.Stop()
	check(c.t, c.reap())
}

func (c *Child) reap() error {
	for range c.lines { // unread lines would block the child
	}
	return c.cmd.Wait()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
