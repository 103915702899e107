//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// supervise keeps one process in a role until ctx ends. It kills that for each value from
// kill, and replaces one that anybody has killed. If one exits by itself, it returns an error.
func supervise(ctx context.Context, dir, role string, kill <-chan struct{}) error {
	runtime.LockOSThread() // the child dies with the thread that starts it
	defer runtime.UnlockOSThread()
	for ctx.Err() == nil {
		cmd := exec.Command("/proc/self/exe", "-dir", dir, role)
		cmd.Args[0], cmd.Stderr = "bank", os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := cmd.Start(); err != nil {
			return err
		}
		ended := make(chan struct{})
		go func() {
			_ = cmd.Wait() // the state says more
			close(ended)
		}()
		select {
		case <-kill:
		case <-ctx.Done():
		case <-ended:
		}
		_ = cmd.Process.Kill() // it may have ended already
		if <-ended; cmd.ProcessState.Exited() {
			return fmt.Errorf("the %s failed: %v", role, cmd.ProcessState)
		}
	}
	return nil
}
