//go:build linux

package glibc

import (
	"context"
	_ "embed" // for the sources
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

//go:embed src/commit.c
var commitSource string

//go:embed src/robust.c
var robustSource string

//go:embed src/holds.c
var holdsSource string

// patience is how long past its window a run may last before it is a hang.
const patience = 2 * time.Minute

// A Program is the path of the compiled workload.
type Program string

// Build compiles the workload into dir.
func Build(ctx context.Context, dir string) (Program, error) {
	path, err := compile(ctx, commitSource, filepath.Join(dir, "glibc-commit"))
	return Program(path), err
}

// BuildRobust compiles the user of a robust mutex into dir, and returns its path.
func BuildRobust(ctx context.Context, dir string) (string, error) {
	return compile(ctx, robustSource, filepath.Join(dir, "glibc-robust"))
}

// BuildHolds compiles the worker of package holds into dir, and returns its path.
func BuildHolds(ctx context.Context, dir string) (string, error) {
	return compile(ctx, holdsSource, filepath.Join(dir, "glibc-holds"))
}

func compile(ctx context.Context, source, path string) (string, error) {
	cmd := exec.CommandContext(ctx, "cc", "-O2", "-Wall", "-Wextra", "-pthread", "-o", path, "-x", "c", "-", "-lm")
	cmd.Stdin = strings.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile the glibc peer: %w\n%s", err, out)
	}
	return path, nil
}

// Run does one run. It counts neither syscalls, threads nor memory.
func (p Program) Run(ctx context.Context, spec wakebench.Spec) (figures result.Figures, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, spec.Warmup+spec.Duration+patience,
		fmt.Errorf("still running %v after its window", patience))
	defer cancel()
	ns := func(d time.Duration) string { return strconv.FormatInt(d.Nanoseconds(), 10) }
	cmd := exec.CommandContext(ctx, string(p), strconv.Itoa(spec.Clients), strconv.Itoa(spec.Procs),
		ns(spec.Flush), ns(spec.Warmup), ns(spec.Duration), fmt.Sprint(spec.Rate), spec.WAL)
	var complaints strings.Builder
	cmd.Stderr, cmd.SysProcAttr = &complaints, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	runtime.LockOSThread() // the signal comes when the forking thread ends
	defer runtime.UnlockOSThread()
	out, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return figures, fmt.Errorf("%w: %s", err, strings.TrimSpace(complaints.String()))
	}
	err = json.Unmarshal(out, &figures)
	return figures, err
}
