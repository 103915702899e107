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

	"github.com/wakeup/wakeup/internal/bench"
	"github.com/wakeup/wakeup/internal/bench/result"
	"github.com/wakeup/wakeup/wake"
)

// measureBackend runs package wake's BenchmarkFlush, one size to a process.
func measureBackend(ctx context.Context, l *lab, s *sheet) error {
	if err := bench.ProbeRing(); err != nil {
		return fmt.Errorf("%w: %w", bench.ErrNoRing, err)
	}
	tests := filepath.Join(l.scratch, "wake.test")
	build := exec.CommandContext(ctx, "go", "test", "-c", "-o", tests, "github.com/wakeup/wakeup/wake")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("compile package wake's benchmark: %w\n%s", err, out)
	}

	perWake := leaderTime.called("time per wake")
	t := s.table("batch size", "futex", "ring", "`auto`", "`auto` against the better", "runs")
	var worst struct {
		ratio        float64
		shown, where string
	}
	for size := 1; size <= l.size(crowd); size *= 2 {
		all := []series{{name: wake.Futex.String()}, {name: wake.Ring.String()}, {name: wake.Auto.String()}}
		_, err := l.interleave(ctx, 5, contender{"BenchmarkFlush", func(ctx context.Context) (sample, error) {
			return sample{}, runFlush(ctx, tests, size, l.span(max(300*ms, time.Duration(size)*time.Millisecond)), all)
		}})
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
func runFlush(ctx context.Context, tests string, size int, d time.Duration, kinds []series) error {
	pattern := fmt.Sprintf("^BenchmarkFlush$/^waiters=asleep$/^size=%d$", size)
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
