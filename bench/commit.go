//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/wakeup/wakeup/bench/internal/peer"
	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/commit"
	"github.com/wakeup/wakeup/internal/wakebench/report"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

const (
	perWaiter     = "per-waiter"
	batched       = "batched"
	doorbellFutex = "doorbell-futex"
	doorbell      = "doorbell"

	socket        = "Unix socket"
	shmipcStreams = "shmipc"
	shmipcBatched = "shmipc, batched"
	sharedWord    = "shared word"
	relayedWord   = "shared word, relayed"
)

var fourModes = []string{perWaiter, batched, doorbellFutex, doorbell}

var commitWorkload = withContexts{commit.Workload{
	Peers: map[string]commit.Transport{
		sharedWord:  peer.SharedWord{},
		relayedWord: peer.SharedWord{Relayed: true},
	},
	Carriers: map[string]commit.Carrier{
		socket:        peer.Socket{},
		shmipcStreams: peer.Shmipc{},
		shmipcBatched: peer.Shmipc{Batched: true},
	},
}}

// commitSpec takes the route slots, which measures waking and little else.
func (l *lab) commitSpec(clients int, window time.Duration) wakebench.Spec {
	spec := l.spec(clients, window)
	spec.Via, spec.Flush = result.ViaSlots, flush
	return spec
}

// callSpec takes the route that a user of package pipeline would.
func (l *lab) callSpec(clients int, window time.Duration) wakebench.Spec {
	spec := l.commitSpec(clients, window)
	spec.Via = result.ViaCall
	return spec
}

func via(spec wakebench.Spec) string { return code("--via " + spec.Via) }

func byPeer(spec wakebench.Spec, name string) contender {
	return inMode(commitWorkload, spec, name).called(name)
}

func measureCommit(ctx context.Context, l *lab, s *sheet) error {
	spec, onSlots := l.callSpec(crowd, 800*ms), l.commitSpec(crowd, 800*ms)
	all, err := l.interleave(ctx, 5, append(inModes(commitWorkload, spec, fourModes...),
		l.glibcProcesses(spec), l.glibcThreads(spec),
		byPeer(spec, socket), byPeer(onSlots, sharedWord), byPeer(onSlots, relayedWord))...)
	if err != nil {
		return err
	}
	base, batch, bellFutex, bell := all[0], all[1], all[2], all[3]
	glibc, sock, word := faster(all[4], all[5]), all[6], all[7]
	s.compare(counted(spec.Clients, "client")+", "+via(spec), all, base, commits, latencyP99, leaderTime, wakeSyscalls, cpuTime, threads, flushTime)

	s.wantRatio("", bell, base, commits, atLeast(30))
	s.wantRatio("", bellFutex, base, commits, atLeast(20))
	s.wantRatio("", batch, base, commits, atLeast(2))
	s.wantRatio("the faster form", bell, glibc, commits, atLeast(25))
	s.wantRatio("", bell, sock, commits, ahead)
	s.wantRatio("", bell, word, commits, ahead)
	s.wantRatio("", base, bell, leaderTime, atLeast(100))
	s.wantRatio("", bell, base, latencyP99, atMost(1))
	s.wantRatio("", bellFutex, base, latencyP99, atMost(1))
	s.wantValue("", bell, wakeSyscalls, under(0.01, wakeSyscalls))
	s.wantValue("", bell, threads, goal{"at most 16", atMost(16).holds})
	return s.bars("peers.svg", "Commits per second, "+counted(spec.Clients, "client")+", via "+spec.Via, commits, all, all[:4]...)
}

func measureClients(ctx context.Context, l *lab, s *sheet) error {
	sweep := s.table("commits/s with clients, `--via call`", code(perWaiter), code(batched), code(doorbellFutex), code(doorbell), "runs")
	batching := s.table("clients", "mean group, `per-waiter`", "mean group, `batched`", "commits/s, `batched` against `per-waiter`",
		"leader time per waiter, `per-waiter`", "leader time per waiter, `batched`")
	var swept []series
	for _, clients := range []int{1, 8, 64, 256, 1024, crowd} {
		spec := l.callSpec(clients, 350*ms)
		all, err := l.interleave(ctx, 4, inModes(commitWorkload, spec, fourModes...)...)
		if err != nil {
			return err
		}
		swept = append(swept, all...)
		label := []string{result.FormatCount(spec.Clients)}
		base, batch := all[0], all[1]
		sweep.row(slices.Concat(label, base.show(commits), batch.show(commits), all[2].show(commits), all[3].show(commits),
			[]string{base.count()})...)
		_, gain := ratio(batch, base, commits)
		batching.row(slices.Concat(label, base.show(groupSize), batch.show(groupSize), []string{gain},
			base.show(leaderTime), batch.show(leaderTime))...)
	}
	return s.chart("commits.svg", "Commits per second against clients", func(w io.Writer) error {
		return report.WriteThroughputSVG(w, report.Input{File: fileOf(swept...)})
	})
}

func measureRate(ctx context.Context, l *lab, s *sheet) error {
	spec := l.commitSpec(crowd, 800*ms)
	capacity, err := l.interleave(ctx, 3, inMode(commitWorkload, spec, perWaiter))
	if err != nil {
		return err
	}
	spec.Rate = capacity[0].median(commits) / 2
	all, err := l.interleave(ctx, 4, append(inModes(commitWorkload, spec, fourModes...),
		l.glibcThreads(spec), byPeer(spec, socket))...)
	if err != nil {
		return err
	}
	s.compare("offered "+number(spec.Rate)+" commits/s", all, all[0], wakeP99, wakeP50, latencyP99, commits, cpuTime)
	return nil
}

func measureFdatasync(ctx context.Context, l *lab, s *sheet) error {
	spec := l.spec(crowd, 800*ms)
	spec.Via, spec.WAL = result.ViaSlots, l.walDir
	all, err := l.interleave(ctx, 4, append(inModes(commitWorkload, spec, fourModes...),
		l.glibcThreads(spec), byPeer(spec, socket))...)
	if err != nil {
		return err
	}
	s.compare(counted(spec.Clients, "client"), all, all[0], commits, latencyP99, flushTime.called("write and fdatasync"), groupSize)
	return nil
}

func measureOneClient(ctx context.Context, l *lab, s *sheet) error {
	for _, sleep := range []time.Duration{flush, 0} {
		spec := l.commitSpec(1, 250*ms)
		spec.Flush = sleep
		all, err := l.interleave(ctx, 11, append(inModes(commitWorkload, spec, wakebench.AutoMode, doorbell), l.glibcProcesses(spec))...)
		if err != nil {
			return err
		}
		where := fmt.Sprintf("flush %dus", sleep.Microseconds())
		auto, glibc := all[0], all[2]
		s.compare(where, all, glibc, wakeP50, wakeP99, commits, cpuTime)
		s.wantRatio(where, auto, glibc, wakeP50, atMost(1.1))
	}
	return nil
}

func measureProcesses(ctx context.Context, l *lab, s *sheet) error {
	spec := l.commitSpec(1000, time.Second)
	spec.Procs = spec.Clients
	plain := inMode(commitWorkload, spec, wakebench.AutoMode)
	all, err := l.interleave(ctx, 3, plain, inMode(commitWorkload, spec, doorbell), l.glibcProcesses(spec), onOneProcessor(plain))
	if err != nil {
		return err
	}
	auto, glibc := all[0], all[2]
	s.compare(result.FormatCount(spec.Procs)+" processes", all, glibc, commits, latencyP99, leaderTime, cpuTime, switches)
	s.wantRatio("", auto, glibc, commits, level)
	return nil
}

// onOneProcessor runs c with GOMAXPROCS=1 in the processes that it starts.
func onOneProcessor(c contender) contender {
	return contender{c.name + ", GOMAXPROCS=1", func(ctx context.Context) (sample, error) {
		const variable = "GOMAXPROCS"
		defer os.Setenv(variable, os.Getenv(variable)) // the runtime ignores an empty value
		os.Setenv(variable, "1")
		return c.run(ctx)
	}}
}

// warmupFor lets every client sleep often enough to have its context watched.
func warmupFor(spec wakebench.Spec) time.Duration {
	return max(spec.Warmup, time.Duration(spec.Clients)*20*time.Microsecond)
}

func measureScale(ctx context.Context, l *lab, s *sheet) error {
	var contenders []contender
	for _, clients := range []int{crowd, 10 * crowd, 100 * crowd} {
		spec := l.commitSpec(clients, time.Second)
		spec.Warmup = warmupFor(spec)
		contenders = append(contenders, inMode(commitWorkload, spec, doorbell).called(counted(spec.Clients, "client")))
	}
	all, err := l.interleave(ctx, 4, contenders...)
	if err != nil {
		return err
	}
	base := all[0]
	s.compare(code(doorbell), all, base, cpuTime, commits, latencyP99, resident, threads)
	perAddedWaiter := memoryAddedTo(base, "memory per added waiter", kibibytes)
	flat := base.median(threads) + 2
	for _, more := range all[1:] {
		s.wantRatio("", more, base, cpuTime, atMost(2))
		s.wantValue("", more, perAddedWaiter, under(8<<10, perAddedWaiter))
		s.wantValue("", more, threads, goal{fmt.Sprintf("flat: at most %g", flat), atMost(flat).holds})
	}
	return nil
}
