//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/holds"
	"github.com/wakeup/wakeup/cmd/bench/internal/iceoryx"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// small is the length of a lone caller's requests and replies, and of iceoryx's.
const small = 64

// loneSpec has one caller in each process, and a leader that answers at once.
func (l *lab) loneSpec(processes int, window time.Duration) wakebench.Spec {
	spec := l.callSpec(processes, window)
	spec.Procs, spec.Flush, spec.Payload, spec.Reply = spec.Clients, 0, small, small
	return spec
}

func byDefault(spec wakebench.Spec) contender {
	return byMode(spec, wakebench.AutoMode).called("`call`")
}

func withoutPolling(c contender) contender {
	return withVariable(c, "WAKEUP_BUSY_POLL", "off").called("no polling")
}

// withVariable reaches the run's processes through their environment.
func withVariable(c contender, variable, value string) contender {
	return contender{c.name, func(ctx context.Context) (sample, error) {
		was := os.Getenv(variable)
		if err := os.Setenv(variable, value); err != nil {
			return sample{}, err
		}
		s, err := c.run(ctx)
		return s, errors.Join(err, os.Setenv(variable, was))
	}}
}

func (l *lab) byIceoryx(spec wakebench.Spec, wait iceoryx.Wait, name string) contender {
	return contender{"iceoryx, " + name, func(ctx context.Context) (s sample, err error) {
		if l.iceoryx == (iceoryx.Program{}) {
			if l.iceoryx, err = iceoryx.Build(ctx, l.scratch); err != nil {
				return s, err
			}
		}
		s.Figures, err = l.iceoryx.Run(ctx, wait, spec.Warmup, spec.Duration)
		return s, err
	}}
}

func measureLoneCaller(s *sheet) {
	const where = "one caller, no flush"
	spec := s.loneSpec(1, brief)
	s.headline(where, byDefault(spec), byPeer(spec, socket), cpuTime)
	s.headline(where, byDefault(spec), byPeer(spec, gRPC))
	s.headline(where, byDefault(spec), s.byIceoryx(spec, iceoryx.Polling, "polling"))
	s.compare(where, byDefault(spec), s.byIceoryx(spec, iceoryx.Sleeping, "sleeping"))
}

func measurePolling(s *sheet) {
	against := func(where string, spec wakebench.Spec, figures ...figure) {
		ours := byDefault(spec)
		s.show(s.runPairs(where, ours, withoutPolling(ours), figures[0], usual), figures...)
	}
	seldom := s.loneSpec(1, forThreads)
	seldom.Think = ms
	against("one caller, no flush", s.loneSpec(1, brief), rate, cpuTime)
	against("16 processes of one caller, no flush", s.loneSpec(16, forThreads), rate, slowestShare)
	against("a call each millisecond", seldom, cpuTime)
	against(clientsOf(s.callSpec(crowd, brief)), s.callSpec(crowd, brief), cpuTime)

	pair := s.crowdOf(2, callersEach)
	pair.Callers, pair.Permits, pair.MaxWeight = 1, 1, 1
	permit := inCrowd(pair, sharedWeighted, holds.SharedWeighted)
	s.compare("2 processes of one caller, 1 permit", permit, withoutPolling(permit))
}
