//go:build linux

package glibc

import (
	"context"
	_ "embed" // for the sources
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

//go:embed src/commit.c
var commitSource string

//go:embed src/robust.c
var robustSource string

//go:embed src/holds.c
var holdsSource string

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
	return path, proc.Compile(ctx, source, path)
}

// Run does one run. It counts neither syscalls, threads nor memory.
func (p Program) Run(ctx context.Context, spec wakebench.Spec) (figures result.Figures, err error) {
	ns := func(d time.Duration) string { return strconv.FormatInt(d.Nanoseconds(), 10) }
	err = proc.Measure(ctx, spec.Warmup+spec.Duration, &figures, string(p), strconv.Itoa(spec.Clients), strconv.Itoa(spec.Procs),
		ns(spec.Flush), ns(spec.Warmup), ns(spec.Duration), fmt.Sprint(spec.Rate), spec.WAL)
	return figures, err
}
