//go:build linux

package proc

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
)

// Inherited is child.File(0), by name.
const Inherited = "/proc/self/fd/4"

// Exec keeps nothing of Go: the child becomes the program that its arguments
// name. That has no lifeline, and must exit when its input ends.
var Exec = child.Register("exec", func() { ExitOn(syscall.Exec(os.Args[1], os.Args[1:], nil)) })

// ExitOn ends a child that has failed.
func ExitOn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "child %q: %v\n", os.Args[1:], err)
		os.Exit(1)
	}
}

// MemoryFile returns an empty file that is on no disk.
func MemoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("bench", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "bench"), nil
}

// NextLine returns the next line that p prints.
func NextLine(ctx context.Context, p *child.Process) (string, error) {
	select {
	case line, ok := <-p.Lines():
		if !ok {
			return "", fmt.Errorf("it ended: %v", p.Reap())
		}
		return line, nil
	case <-time.After(child.Patience):
		return "", fmt.Errorf("it was silent for %v", child.Patience)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// KillAll signals all before it reaps any, or the rest would repair after each.
func KillAll(all []*child.Process) {
	for _, p := range all {
		_ = p.Signal(syscall.SIGKILL) // it may have ended already
	}
	for _, p := range all {
		p.Kill()
	}
}

// CPUTime returns what all the threads of a process have used.
func CPUTime(pid int) (time.Duration, error) {
	const cpuClockSched = 2 // the encoding is clock_getcpuclockid(3)'s
	var ts unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|cpuClockSched), &ts); err != nil {
		return 0, fmt.Errorf("CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(ts.Nano()), nil
}
