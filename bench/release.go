//go:build linux

package main

// This file compares the present wakebench with the last release's. Both are built, and run
// as a user would run them.

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const (
	release  = "516ca0e"
	checkout = ".." // from this module
)

func runIn(ctx context.Context, dir string, command ...string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return nil
}

// buildBoth needs the checkout's history.
func (l *lab) buildBoth(ctx context.Context) (present, released string, err error) {
	tree := filepath.Join(l.scratch, release)
	present, released = filepath.Join(l.scratch, "wakebench"), tree+"-wakebench"
	if err := runIn(ctx, checkout, "git", "archive", "-o", tree+".zip", release); err != nil {
		return "", "", err
	}
	files, err := zip.OpenReader(tree + ".zip")
	if err != nil {
		return "", "", err
	}
	build := func(dir, out string) error {
		return runIn(ctx, dir, "go", "build", "-trimpath", "-buildvcs=false", "-o", out, "./cmd/wakebench")
	}
	return present, released, errors.Join(os.CopyFS(tree, files), files.Close(), build(tree, released), build(checkout, present))
}

// A trial is one case of wakebench, in the default mode.
type trial struct {
	where          string
	workload       string // commit, if empty
	route          string // of the present code, if the release lacks it
	clients, procs int
	window         time.Duration
	flags          string
	lone           bool // it has no flush, and small messages
	oneCore        bool
	busyLoops      int
}

func (l *lab) byProgram(name, path string, t trial, flags ...string) contender {
	spec := l.spec(t.clients, t.window)
	command := slices.Concat([]string{path, cmp.Or(t.workload, result.Commit), "--mode", "auto", "--runs", "1", "--format", "json",
		"-c", strconv.Itoa(spec.Clients), "--procs", strconv.Itoa(min(t.procs, spec.Clients))}, strings.Fields(t.flags), flags)
	if spec.Transactions != 0 {
		command = append(command, "-t", strconv.FormatUint(spec.Transactions, 10))
	} else {
		command = append(command, "-T", spec.Duration.String(), "--warmup", spec.Warmup.String())
	}
	return contender{name, func(ctx context.Context) (sample, error) {
		defer spin(t.busyLoops)()
		command := command
		if t.oneCore {
			command = append([]string{"taskset", "-c", strconv.Itoa(firstCPU())}, command...)
		}
		var file result.File
		if err := proc.Measure(ctx, spec.Warmup+spec.Duration, &file, command...); err != nil {
			return sample{}, err
		}
		return sample{Case: file.Results[0].Case, Figures: file.Results[0].Figures}, nil
	}}
}

// spin keeps n goroutines busy until stop is called.
func spin(n int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	for range n {
		loops.Go(func() {
			for ctx.Err() == nil {
			}
		})
	}
	return func() { cancel(); loops.Wait() }
}

// firstCPU returns one on which this process may run.
func firstCPU() (cpu int) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil {
		for !allowed.IsSet(cpu) {
			cpu++
		}
	}
	return cpu
}

func measureRelease(s *sheet) {
	present, released, err := s.buildBoth(s.ctx)
	if !s.ok(err) {
		return
	}
	for _, t := range []trial{
		{where: "one caller, no flush", clients: 1, procs: 1, window: brief, lone: true},
		{where: "the same, on one core", clients: 1, procs: 1, window: brief, lone: true, oneCore: true},
		{where: "the same, beside two busy loops", clients: 1, procs: 1, window: forThreads, lone: true, busyLoops: 2},
		{where: "16 processes of one caller, no flush", clients: 16, procs: 16, window: forThreads, lone: true},
		{where: "`call`, 4,096 clients", clients: crowd, procs: workers, window: 2 * brief},
		{where: "`async`, 4,096 in flight", clients: crowd, procs: workers, window: brief, flags: "--via async"},
		{where: "`async`, 65,536 in flight", clients: 65_536, procs: workers, window: 2 * brief, flags: "--via async"},
		{where: "`groupclear`, 4,096 clients", workload: result.GroupClear, clients: crowd, procs: workers, window: 2 * brief},
		{where: "`syncrep`, 4,096 clients", workload: result.SyncRep, clients: crowd, procs: workers, window: forThreads},
		{where: "the same, now by `call`", workload: result.SyncRep, route: result.ViaCall, clients: crowd, procs: workers, window: forThreads},
		{where: "the same, now by `async`", workload: result.SyncRep, route: result.ViaAsync, clients: crowd, procs: workers, window: forThreads},
	} {
		var newFlags []string
		if t.route != "" {
			newFlags = []string{"--via", t.route}
		}
		if t.lone {
			t.flags, newFlags = fmt.Sprint("--flush 0 --payload ", small), []string{"--reply", strconv.Itoa(small)} // the release has only replies of 8 bytes
		}
		s.show(s.runPairs(t.where, s.byProgram("now", present, t, newFlags...), s.byProgram(release, released, t), rate, careful), rate)
	}
}
