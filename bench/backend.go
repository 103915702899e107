//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/perf/benchfmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/wake"
)

// buildFlush compiles package wake's BenchmarkFlush.
func (l *lab) buildFlush(ctx context.Context) (tests string, err error) {
	if err := wakebench.ProbeRing(); err != nil {
		return "", fmt.Errorf("%w: %w", wakebench.ErrNoRing, err)
	}
	tests = filepath.Join(l.scratch, "wake.test")
	build := exec.CommandContext(ctx, "go", "test", "-c", "-o", tests, "github.com/wakeup/wakeup/wake")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile package wake's benchmark: %w\n%s", err, out)
	}
	return tests, nil
}

// flushSeries returns the runs of futex and ring, a process to each run.
func (s *sheet) flushSeries(tests, waiters string, size int) (futex, ring series) {
	all := []series{{name: code(wake.Futex.String())}, {name: code(wake.Ring.String())}}
	pattern := fmt.Sprintf("^BenchmarkFlush$/^waiters=%s$/^size=%d$", waiters, size)
	s.repeat(pattern, 6, contender{"BenchmarkFlush", func(ctx context.Context) (sample, error) {
		return sample{}, runFlush(ctx, tests, pattern, s.span(max(200*ms, time.Duration(size)*ms/2)), all)
	}})
	return all[0], all[1]
}

// measureSkipping asks what it saves to make no call for a waiter that is awake.
func measureSkipping(s *sheet) {
	if tests, err := s.buildFlush(s.ctx); s.ok(err) {
		futex, ring := s.flushSeries(tests, "none", 64)
		s.list("64 wakes that find no sleeper", []series{futex, ring}, leaderTime)
	}
}

func measureBackend(s *sheet) {
	tests, err := s.buildFlush(s.ctx)
	if !s.ok(err) {
		return
	}
	for _, size := range []int{1, 4, 8, 64, 1024} {
		if size <= s.size(crowd) {
			futex, ring := s.flushSeries(tests, "asleep", size)
			s.show(comparison{where: "a flush of " + result.FormatCount(size), ours: ring, theirs: futex}, leaderTime)
		}
	}
}

// runFlush adds a run to each kind's series. The benchmark interleaves them itself.
func runFlush(ctx context.Context, tests, pattern string, d time.Duration, kinds []series) error {
	out, err := exec.CommandContext(ctx, tests, "-test.run=^$", "-test.bench="+pattern, "-test.benchtime="+d.String()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	for lines := benchfmt.NewReader(bytes.NewReader(out), pattern); lines.Scan(); {
		line, ok := lines.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		for i := range kinds {
			// The reader turns nanoseconds into seconds.
			seconds, found := line.Value(strings.Trim(kinds[i].name, "`") + "-sec/wake")
			if !found {
				return fmt.Errorf("%s has no figure for %s:\n%s", pattern, kinds[i].name, out)
			}
			var s sample
			s.LeaderNSPerWaiter = seconds * 1e9
			kinds[i].runs = append(kinds[i].runs, s)
		}
		return nil
	}
	return fmt.Errorf("%s reported nothing:\n%s", pattern, out)
}
