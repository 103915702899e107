//go:build linux

package main

import (
	"fmt"
	"io"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/peer"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const (
	perWaiter     = "per-waiter"
	batched       = "batched"
	doorbellFutex = "doorbell-futex"
	doorbell      = "doorbell"

	socket        = "Unix socket"
	gRPC          = "gRPC"
	shmipcStreams = "shmipc"
	shmipcBatched = "shmipc, batched"
	sharedWord    = "shared word"
	relayedWord   = "shared word, relayed"
)

var commitWorkload = withContexts{commit.Workload{
	Peers: map[string]commit.Transport{
		sharedWord:  peer.SharedWord{},
		relayedWord: peer.SharedWord{Relayed: true},
	},
	Carriers: map[string]commit.Carrier{
		socket:        peer.Socket{},
		gRPC:          peer.GRPC{},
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

func byMode(spec wakebench.Spec, mode string) contender { return inMode(commitWorkload, spec, mode) }
func byPeer(spec wakebench.Spec, name string) contender { return byMode(spec, name).called(name) }

func clientsOf(spec wakebench.Spec) string { return counted(spec.Clients, "client") }

// measureSelf checks the instrument: a case against itself must come out level.
func measureSelf(s *sheet) {
	for _, c := range []struct {
		mode string
		spec wakebench.Spec
	}{{doorbell, s.callSpec(crowd, brief)}, {perWaiter, s.callSpec(256, brief)}} {
		s.show(s.runPairs(clientsOf(c.spec), byMode(c.spec, c.mode), byMode(c.spec, c.mode), rate, utmost), rate)
	}
}

func measureCommit(s *sheet) {
	long, short := s.callSpec(crowd, forThreads), s.callSpec(crowd, brief)
	where := clientsOf(long)
	s.headline(where, byMode(long, doorbell), byMode(long, perWaiter), latencyP99, leaderTime, wakeSyscalls, threads)
	steady := s.callSpec(crowd, 3*forThreads) // a tail needs many rounds, after the threads have been made
	steady.Warmup = max(steady.Warmup, s.span(700*ms))
	s.headline(where, byMode(steady, batched), byMode(steady, perWaiter), latencyP99)
	s.headline(where, byMode(long, doorbell), s.glibcProcesses(long))
	s.headline(where, byMode(short, doorbell), byPeer(short, socket))
	s.headline(where, byMode(long, doorbell), byPeer(long, gRPC))
	s.compare(where, byMode(short, doorbell), byMode(short, doorbellFutex))
	s.compare(where, byMode(long, doorbell), s.glibcThreads(long))
	s.compare(where, byMode(long, doorbell), byPeer(s.commitSpec(crowd, forThreads), sharedWord))
	s.compare(where, byMode(short, doorbell), byPeer(s.commitSpec(crowd, brief), relayedWord))
}

func measureClients(s *sheet) {
	var swept []series
	for _, clients := range []int{1, 8, 64, 256, 1024, crowd} {
		spec := s.callSpec(clients, 300*ms)
		swept = append(swept, s.repeat(clientsOf(spec), 3,
			byMode(spec, perWaiter), byMode(spec, batched), byMode(spec, doorbellFutex), byMode(spec, doorbell))...)
	}
	s.chart("commits.svg", "Commits per second against clients", func(w io.Writer) error {
		return report.WriteThroughputSVG(w, report.Input{File: fileOf(swept...)})
	})
	for _, clients := range []int{8, 64, 256} {
		spec := s.callSpec(clients, brief)
		s.compare(clientsOf(spec), byMode(spec, batched), byMode(spec, perWaiter))
	}
}

func measureRate(s *sheet) {
	spec := s.callSpec(crowd, forThreads)
	spec.Rate = s.repeat("capacity", 3, byMode(spec, perWaiter))[0].median(rate) / 2
	for _, theirs := range []contender{byMode(spec, perWaiter), s.glibcThreads(spec), byPeer(spec, socket)} {
		s.show(s.runPairs("offered "+perSecond(spec.Rate), byMode(spec, doorbell), theirs, wakeP99, usual), wakeP99)
	}
}

func measureFdatasync(s *sheet) {
	spec := s.spec(crowd, forThreads)
	spec.Via, spec.WAL = result.ViaCall, s.walDir
	where := clientsOf(spec) + ", real `fdatasync`"
	s.compare(where, byMode(spec, doorbell), byMode(spec, perWaiter))
	s.compare(where, byMode(spec, doorbell), byPeer(spec, socket))
}

func measureOneClient(s *sheet) {
	for _, sleep := range []time.Duration{flush, 0} {
		spec := s.commitSpec(1, brief)
		spec.Flush = sleep
		where := fmt.Sprintf("one client, flush %dus", sleep.Microseconds())
		s.show(s.runPairs(where, byMode(spec, wakebench.AutoMode), s.glibcProcesses(spec), wakeP50, usual), wakeP50)
	}
}

func measureProcesses(s *sheet) {
	for _, processes := range []int{64, 1000} {
		spec := s.commitSpec(processes, forThreads)
		spec.Procs = spec.Clients
		spec.Warmup = max(spec.Warmup, s.span(time.Duration(processes)*3*ms)) // until each process has opened its pipe
		where, ours := result.FormatCount(spec.Procs)+" processes of one waiter", byMode(spec, wakebench.AutoMode)
		s.headline(where, ours, s.glibcProcesses(spec), cpuTime, wakeSyscalls)
		s.headline(where, ours, withVariable(ours, "WAKEUP_BACKEND", "futex").called("`auto`, plain calls"))
		s.compare(where, byMode(spec, batched), s.glibcProcesses(spec))
	}
}

// warmedUp lets every client sleep often enough to have its context watched.
func warmedUp(spec wakebench.Spec) wakebench.Spec {
	spec.Warmup = max(spec.Warmup, time.Duration(spec.Clients)*10*time.Microsecond)
	return spec
}

func measureScale(s *sheet) {
	var contenders []contender
	for _, clients := range []int{crowd, 10 * crowd, 100 * crowd} {
		spec := warmedUp(s.callSpec(clients, time.Second))
		contenders = append(contenders, byMode(spec, doorbell).called(clientsOf(spec)))
	}
	all := s.repeat("scale", 3, contenders...)
	s.list("`doorbell`", all[1:], rate, cpuTime, latencyP99, threads, memoryAddedTo(all[0], "memory per waiter"))
}
