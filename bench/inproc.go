//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/bench/internal/inproc"
	"github.com/wakeup/wakeup/sema"
)

// noAllocation leaves room for the runtime's own, which are counted too.
var noAllocation = goal{"none: under 0.01", under(0.01, allocations).holds}

func sampleOf(c inproc.Cost, err error) (sample, error) {
	s := sample{allocsPerOp: c.AllocsPerOp, bytesPerOp: c.BytesPerOp}
	s.OpsPerSec = c.OpsPerSec
	return s, err
}

func measureQueue(ctx context.Context, l *lab, s *sheet) error {
	waits := commits.called("waits/s")
	for _, fresh := range []bool{false, true} {
		for _, step := range []int{64, crowd} {
			load := inproc.Load{
				Waiters: l.size(crowd), Step: l.size(step), FreshContexts: fresh,
				Warmup: l.span(100 * ms), Duration: l.span(150 * ms), Patience: patience,
			}
			on := func(name string, open func() inproc.Queue) contender {
				return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(load.Run(ctx, open())) }}
			}
			all, err := l.interleave(ctx, 7, on("`syncrep.Queue`", inproc.Wakeup), on("etcd `WaitTime`", inproc.Etcd),
				on("Badger `WaterMark`", inproc.Badger), on("`sync.Cond`", inproc.Cond), on("a channel per waiter", inproc.Channels))
			if err != nil {
				return err
			}
			where := fmt.Sprintf("%d at a time", load.Step)
			if step == crowd {
				where = "all at once"
			}
			ours, etcd, badger, cond := all[0], all[1], all[2], all[3]
			if fresh {
				s.compare(where+", a fresh context per wait", all, ours, waits, allocations)
				continue
			}
			s.compare(where, all, ours, waits, allocations)
			s.wantRatio(where, ours, etcd, waits, atLeast(2))
			s.wantRatio(where, ours, badger, waits, atLeast(2))
			if step == crowd {
				s.wantRatio(where, ours, cond, waits, level)
			}
		}
	}
	return nil
}

const pairWindow = 100 * ms

var (
	pairRate = commits.called("pairs/s")
	pairTime = figure{"time per pair", micros, func(s sample) float64 { return 1e6 / s.OpsPerSec }}
)

func (l *lab) inPairs(name string, pairs inproc.Pairs) contender {
	return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(pairs.Run(ctx, l.span(pairWindow))) }}
}

func measureUncontended(ctx context.Context, l *lab, s *sheet) error {
	all, err := l.interleave(ctx, 11, l.inPairs("`sema.Semaphore`", inproc.WakeupPairs()),
		l.inPairs("a buffered channel", inproc.ChannelPairs()), l.inPairs("`x/sync/semaphore`", inproc.WeightedPairs()))
	if err != nil {
		return err
	}
	ours := all[0]
	s.compare("post and wait", all, ours, pairRate, pairTime, allocations)
	for _, theirs := range all[1:] {
		s.wantRatio("", ours, theirs, pairRate, atLeast(1.5))
	}
	s.wantValue("", ours, allocations, noAllocation)
	return nil
}

func measureAllocations(ctx context.Context, l *lab, s *sheet) error {
	as := func(name string, sleep sema.Sleep, fresh bool) contender {
		sleeps := inproc.Sleeps{Sleep: sleep, FreshContexts: fresh, Waits: l.size(1000)}
		return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(sleeps.Run(ctx)) }}
	}
	all, err := l.interleave(ctx, 3,
		as("goroutine, reused context", sema.Goroutine, false), as("thread, reused context", sema.Thread, false),
		as("goroutine, fresh context", sema.Goroutine, true), as("thread, fresh context", sema.Thread, true))
	if err != nil {
		return err
	}
	t := s.table("sleeping as", allocations.name, allocated.name, "runs")
	for _, r := range all {
		t.row(slices.Concat([]string{r.name}, r.show(allocations, allocated), []string{r.count()})...)
	}
	for _, reused := range all[:2] {
		s.wantValue("", reused, allocations, noAllocation)
	}
	return nil
}
