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

// measureBackend runs package wake's BenchmarkFlush, one case to a process.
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
		by := func(kind wake.Kind) contender {
			return contender{kind.String(), func(ctx context.Context) (sample, error) {
				return runFlush(ctx, tests, size, kind, l.span(max(40*ms, time.Duration(size)*50*time.Microsecond)))
			}}
		}
		all, err := l.interleave(ctx, 7, by(wake.Futex), by(wake.Ring), by(wake.Auto))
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

func runFlush(ctx context.Context, tests string, size int, kind wake.Kind, d time.Duration) (s sample, err error) {
	pattern := fmt.Sprintf("^BenchmarkFlush$/^waiters=asleep$/^size=%d$/^kind=%v$", size, kind)
	out, err := exec.CommandContext(ctx, tests, "-test.run=^$", "-test.bench="+pattern, "-test.benchtime="+d.String()).CombinedOutput()
	if err != nil {
		return s, fmt.Errorf("%w\n%s", err, out)
	}
	for lines := benchfmt.NewReader(bytes.NewReader(out), pattern); lines.Scan(); {
		if line, ok := lines.Result().(*benchfmt.Result); ok {
			// The reader turns nanoseconds into seconds.
			if seconds, _ := line.Value("sec/wake"); seconds > 0 {
				s.LeaderNSPerWaiter = seconds * 1e9
				return s, nil
			}
		}
	}
	return s, fmt.Errorf("%s reported no ns/wake:\n%s", pattern, out)
}
