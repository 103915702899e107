package main

import (
	"os/exec"
	"syscall"
)

// killAsGroup makes the end of cmd's context kill its children too, stopped or not.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
