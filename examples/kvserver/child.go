//go:build linux

package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A role is a process's argv[0], so ps shows who is who.
type role string

const (
	workerRole role = "kvserver: worker"
	writerRole role = "kvserver: writer"
)

func ownRole() role { return role(os.Args[0]) }

// The descriptors that a child inherits. The writer gets only the first.
const (
	segmentFD = 3 + iota
	listenerFD
)

// command runs this very binary, even if its file has been replaced. The child
// gets SIGTERM when ctx ends, and SIGKILL when the thread that starts it does.
func command(ctx context.Context, as role, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = string(as)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// supervise keeps one child running until ctx ends, and then gives it grace to
// exit.
func supervise(ctx context.Context, name string, as role, grace time.Duration, files ...*os.File) {
	runtime.LockOSThread() // for Pdeathsig
	defer runtime.UnlockOSThread()
	for ctx.Err() == nil {
		cmd := command(ctx, as, os.Args[1:]...)
		cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = os.Stderr, files, grace
		started := time.Now()
		if err := cmd.Start(); err != nil {
			log.Printf("%s cannot start: %v", name, err)
		} else {
			log.Printf("%s is process %d", name, cmd.Process.Pid)
			_ = cmd.Wait() // the state says more
			log.Printf("%s ended: %v", name, cmd.ProcessState)
		}

		// One that failed by itself is likelier to fail again than one that was killed.
		interval := 100 * time.Millisecond
		if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() > 0 {
			interval = time.Second
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval - time.Since(started)):
		}
	}
}
