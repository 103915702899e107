//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/groupclear"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/replay"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/synccommit"
)

var (
	groupClearWorkload groupclear.Workload
	syncRepWorkload    synccommit.Workload
	replayWorkload     replay.Workload
)

func measureGroupClear(s *sheet) {
	in := func(spec wakebench.Spec, mode string) contender { return inMode(groupClearWorkload, spec, mode) }
	// A run either meets a preempted holder or does not, so these need many.
	compare := func(where string, ours, theirs contender, e effort) {
		s.show(s.runPairs(where, ours, theirs, rate, e), rate)
	}
	for _, clients := range []int{crowd, 4 * crowd, 100_000} {
		window := max(2*brief, time.Duration(clients)*20*time.Microsecond) // several turns of every client
		many, few := warmedUp(s.spec(clients, window)), s.spec(64, 2*brief)
		compare("`doorbell`", in(many, doorbell).called(clientsOf(many)), in(few, doorbell).called(clientsOf(few)), careful)
	}
	spec := s.spec(crowd, 2*brief)
	s.show(s.runPairs(clientsOf(spec), in(spec, doorbell), in(spec, perWaiter), rate, utmost), rate)
	spec = s.spec(1000, forThreads)
	spec.LockWait = flush
	where := "group clear, " + clientsOf(spec) + ", `--lock-wait 110us`"
	s.headline(where, in(spec, doorbell), in(spec, perWaiter))
	s.headline(where, in(spec, batched), in(spec, perWaiter))
}

func (l *lab) syncRepSpec(clients int, window time.Duration) wakebench.Spec {
	spec := l.spec(clients, window)
	spec.Flush = flush
	spec.Variant, spec.Standbys, spec.StandbyNames, spec.Level = "all", 1, "*", "flush"
	return spec
}

func measureSyncRep(s *sheet) {
	spec := s.syncRepSpec(crowd, 2*forThreads)
	s.headline("synchronous replication, "+clientsOf(spec), inMode(syncRepWorkload, spec, doorbell), inMode(syncRepWorkload, spec, perWaiter))

	by := func(via string) contender {
		spec := s.syncRepSpec(crowd, 2*brief)
		spec.Via = via
		return inMode(syncRepWorkload, spec, doorbell).called(code(via))
	}
	s.compare("`doorbell`, "+clientsOf(spec), by(result.ViaCall), by(result.ViaGroup))
	s.compare("`doorbell`, "+clientsOf(spec), by(result.ViaAsync), by(result.ViaGroup))

	const clients = 750
	overBase := func(mode string, clients int, variant string, f figure, e effort) comparison {
		spec := s.syncRepSpec(clients, brief)
		return s.runPairs(code(mode)+", "+clientsOf(spec),
			inVariant(syncRepWorkload, spec, mode, variant), inVariant(syncRepWorkload, spec, mode, "base"), f, e)
	}
	s.show(overBase(doorbell, clients, "all", rate, utmost), rate)
	s.show(overBase(perWaiter, clients, "all", rate, utmost), rate, blockedShare)
	s.show(overBase(doorbell, 1, "all", rate, usual), rate)
	s.show(overBase(perWaiter, clients, "wake-after-unlock", blockedShare, usual), blockedShare)
	s.show(overBase(perWaiter, clients, "release-per-drain", senderLocks, usual), senderLocks)
	s.show(overBase(perWaiter, clients, "watermark", clientLocks, usual), clientLocks)
	s.show(overBase(doorbell, clients, "compute-before-lock", rate, usual), rate)
}

func measureReplay(s *sheet) {
	for _, c := range []struct {
		slots, senders int
		against        string
		effort         effort
	}{{10_000, 0, "none", utmost}, {10_000, 4, "none", utmost}, {10, 0, "scan", usual}, {10_000, 0, "scan", usual}} {
		spec := s.spec(0, brief/2)
		spec.MaxSenders, spec.Senders = c.slots, c.senders
		in := func(variant string) contender { return inVariant(replayWorkload, spec, wakebench.AutoMode, variant) }
		where := fmt.Sprintf("replay, %s, %d in use", counted(c.slots, "slot"), c.senders)
		s.show(s.runPairs(where, in("registry"), in(c.against), rate, c.effort), rate)
	}
}
