//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/perf/benchfmt"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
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

// flushSeries returns the runs of futex, ring and auto, a process to each run.
func (l *lab) flushSeries(ctx context.Context, tests, waiters string, size int) ([]series, error) {
	all := []series{{name: wake.Futex.String()}, {name: wake.Ring.String()}, {name: wake.Auto.String()}}
	pattern := fmt.Sprintf("^BenchmarkFlush$/^waiters=%s$/^size=%d$", waiters, size)
	runs := 5
	if size >= 512 {
		runs = 11 // each has only a few flushes
	}
	_, err := l.interleave(ctx, runs, contender{"BenchmarkFlush", func(ctx context.Context) (sample, error) {
		return sample{}, runFlush(ctx, tests, pattern, l.span(max(300*ms, time.Duration(size)*time.Millisecond)), all)
	}})
	return all, err
}

// measureSkipping asks what it saves to make no call for a waiter that is awake.
func measureSkipping(ctx context.Context, l *lab, s *sheet) error {
	t := s.table("`per-waiter`", wakeSyscalls.name, groupSize.name, "runs")
	for _, clients := range []int{64, crowd} {
		for _, length := range []time.Duration{0, flush} {
			spec := l.commitSpec(clients, 400*ms)
			spec.Flush = length
			all, err := l.interleave(ctx, 3, inMode(commitWorkload, spec, perWaiter))
			if err != nil {
				return err
			}
			where := fmt.Sprintf("%s, flush %dus", counted(spec.Clients, "client"), length.Microseconds())
			t.row(slices.Concat([]string{where}, all[0].show(wakeSyscalls, groupSize), []string{all[0].count()})...)
		}
	}
	tests, err := l.buildFlush(ctx)
	if err != nil {
		return err
	}
	t = s.table("time per wake, 64 at a time, with", "futex", "ring", "runs")
	for _, c := range [][2]string{{"asleep", "a sleeper"}, {"none", "no sleeper"}} {
		all, err := l.flushSeries(ctx, tests, c[0], 64)
		if err != nil {
			return err
		}
		t.row(slices.Concat([]string{c[1]}, all[0].show(leaderTime), all[1].show(leaderTime), []string{all[0].count()})...)
	}
	return nil
}

func measureBackend(ctx context.Context, l *lab, s *sheet) error {
	tests, err := l.buildFlush(ctx)
	if err != nil {
		return err
	}
	perWake := leaderTime.called("time per wake")
	t := s.table("batch size", "futex", "ring", "`auto`", "`auto` against the better", "runs")
	var worst struct {
		ratio        float64
		shown, where string
	}
	for size := 1; size <= l.size(crowd); size *= 2 {
		all, err := l.flushSeries(ctx, tests, "asleep", size)
		if err != nil {
			return err
		}
		futex, ring, auto := all[0], all[1], all[2]
		better := futex
		if ring.median(perWake) < futex.median(perWake) {
			better = ring
		}
		value, shown := ratio(auto, better, perWake)
		t.row(slices.Concat([]string{result.FormatCount(size)}, futex.show(perWake), ring.show(perWake), auto.show(perWake),
			[]string{shown, auto.count()})...)
		if value > worst.ratio {
			worst.ratio, worst.shown, worst.where = value, shown, "at its worst size, "+result.FormatCount(size)
		}
	}
	s.target(subject(worst.where, perWake, "`auto` against the better"), worst.ratio, worst.shown, atMost(1.05))
	return nil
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
			seconds, found := line.Value(kinds[i].name + "-sec/wake")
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
