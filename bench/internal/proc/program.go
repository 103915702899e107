//go:build linux

package proc

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Compile makes a C program at path.
func Compile(ctx context.Context, source, path string, flags ...string) error {
	cmd := exec.CommandContext(ctx, "cc", append([]string{"-O2", "-Wall", "-Wextra", "-pthread", "-o", path, "-x", "c", "-", "-lm"}, flags...)...)
	cmd.Stdin = strings.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compile %s: %w\n%s", filepath.Base(path), err, out)
	}
	return nil
}

// patience is how long past its expected end a run may last before it is a hang.
const patience = 2 * time.Minute

// Measure runs a program that should last for about length, and decodes the JSON that it prints.
func Measure[T any](ctx context.Context, length time.Duration, figures *T, command ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, length+patience, fmt.Errorf("still running %v after its window", patience))
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var complaints strings.Builder
	cmd.Stderr, cmd.SysProcAttr = &complaints, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	runtime.LockOSThread() // the signal comes when the forking thread ends
	defer runtime.UnlockOSThread()
	out, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(complaints.String()))
	}
	return json.Unmarshal(out, figures)
}
