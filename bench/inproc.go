//go:build linux

package main

import (
	"context"

	"github.com/wakeup/wakeup/cmd/bench/internal/inproc"
	"github.com/wakeup/wakeup/sema"
)

func sampleOf(c inproc.Cost, err error) (sample, error) {
	s := sample{allocsPerOp: c.AllocsPerOp, bytesPerOp: c.BytesPerOp}
	s.OpsPerSec = c.OpsPerSec
	return s, err
}

func measureQueue(s *sheet) {
	const etcd, badger, cond, channels = "etcd `WaitTime`", "Badger `WaterMark`", "`sync.Cond`", "a channel per waiter"
	peers := map[string]func() inproc.Queue{etcd: inproc.Etcd, badger: inproc.Badger, cond: inproc.Cond, channels: inproc.Channels}
	for _, c := range []struct {
		where            string
		step             int
		fresh            bool
		headline, others []string
	}{
		{"positions, 64 at a time", 64, false, []string{etcd}, []string{badger, cond, channels}},
		{"positions, all at once", crowd, false, []string{cond}, []string{etcd, channels}},
		{"positions, 64 at a time, a context per wait", 64, true, nil, []string{etcd, channels}},
	} {
		load := inproc.Load{
			Waiters: s.size(crowd), Step: s.size(c.step), FreshContexts: c.fresh,
			Warmup: s.span(60 * ms), Duration: s.span(60 * ms), Patience: patience,
		}
		on := func(name string, open func() inproc.Queue) contender {
			return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(load.Run(ctx, open())) }}
		}
		ours := on("`syncrep.Queue`", inproc.Wakeup)
		for _, peer := range c.headline {
			s.headline(c.where, ours, on(peer, peers[peer]))
		}
		for _, peer := range c.others {
			s.compare(c.where, ours, on(peer, peers[peer]))
		}
	}
}

func measureWatermark(s *sheet) {
	for _, c := range []struct {
		callers int
		yield   bool
	}{{16, false}, {256, false}, {crowd, false}, {crowd, true}} {
		load := inproc.Commits{Callers: s.size(c.callers), Yield: c.yield, Warmup: s.span(60 * ms), Duration: s.span(60 * ms), Patience: patience}
		on := func(name string, open func() inproc.Mark) contender {
			return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(load.Run(ctx, open())) }}
		}
		where := counted(load.Callers, "caller")
		if c.yield {
			where += ", yielding before `Done`"
		}
		s.compare(where, on("`syncrep.Watermark`", inproc.WakeupMark), on("Badger `WaterMark`", inproc.BadgerMark))
	}
}

func measureGroup(s *sheet) {
	for _, callers := range []int{1, 256, crowd} {
		load := inproc.Appends{Callers: s.size(callers), Dir: s.walDir, Warmup: s.span(60 * ms), Duration: s.span(brief), Deadline: patience}
		on := func(name string, open inproc.Committer) contender {
			return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(load.Run(ctx, open)) }}
		}
		s.headline(counted(load.Callers, "caller")+" in one process, real `fdatasync`",
			on("`group.Group`", inproc.Group), on("a writer goroutine", inproc.Writer))
	}
}

const pairWindow = 20 * ms

func (l *lab) inPairs(name string, pairs inproc.Pairs) contender {
	return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(pairs.Run(ctx, l.span(pairWindow))) }}
}

func measureUncontended(s *sheet) {
	ours := s.inPairs("`sema.Semaphore`", inproc.WakeupPairs())
	s.compare("post and wait", ours, s.inPairs("a buffered channel", inproc.ChannelPairs()))
	s.compare("post and wait", ours, s.inPairs(xsync, inproc.WeightedPairs()))
}

func measureAllocations(s *sheet) {
	as := func(name string, sleep sema.Sleep, fresh bool) contender {
		sleeps := inproc.Sleeps{Sleep: sleep, FreshContexts: fresh, Waits: s.size(1000)}
		return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(sleeps.Run(ctx)) }}
	}
	s.list("sleeping as", s.repeat("allocations", 3,
		as("goroutine, reused context", sema.Goroutine, false), as("thread, reused context", sema.Thread, false),
		as("goroutine, fresh context", sema.Goroutine, true), as("thread, fresh context", sema.Thread, true)), allocations, allocated)
}
