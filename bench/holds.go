//go:build linux

package main

import (
	"context"
	"fmt"
	"os"

	"github.com/wakeup/wakeup/cmd/bench/internal/glibc"
	"github.com/wakeup/wakeup/cmd/bench/internal/holds"
	"github.com/wakeup/wakeup/cmd/bench/internal/inproc"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
)

const (
	sharedLock     = "`lock.Open`"
	robustMutex    = "glibc, robust mutex"
	plainMutex     = "glibc, plain mutex"
	rwlock         = "glibc, rwlock"
	writersFirst   = "glibc, rwlock, writers first"
	sharedWeighted = "`sema.OpenWeighted`"
	localWeighted  = "`sema.NewWeighted`"
	systemV        = "System V, `SEM_UNDO`"
	xsync          = "`x/sync/semaphore`"

	callersEach = 64
	fewPermits  = 4
)

var (
	waitP999    = cost("p99.9 wait", micros, func(s sample) float64 { return s.p999US })
	longestWait = cost("longest wait", micros, func(s sample) float64 { return s.longestUS })
)

// A match is what the sections on holds share.
type match struct {
	*sheet
	native holds.Native
	solo   *holds.Solo
}

func (s *sheet) playMatch(play func(match)) {
	program, err := glibc.BuildHolds(s.ctx, s.scratch)
	if !s.ok(err) {
		return
	}
	if solo, err := holds.OpenSolo(); s.ok(err) {
		play(match{s, holds.Native(program), solo})
		s.ok(solo.Close())
	}
}

func measureLocks(s *sheet) {
	file, err := os.CreateTemp("/dev/shm", "wakeup-bench-") // off the disk, as ours are
	if !s.ok(err) {
		return
	}
	defer os.Remove(file.Name())
	defer file.Close()
	s.playMatch(func(m match) {
		const writing, reading = "uncontended `Lock`", "uncontended `RLock`"
		writer := m.inPairs(sharedLock, holds.LockPairs(m.solo.Lock, holds.Exclusive))
		m.headline(writing, writer, m.inC(robustMutex, holds.RobustMutex, holds.Exclusive))
		m.compare(writing, writer, m.inC(plainMutex, holds.PlainMutex, holds.Exclusive))
		m.compare(writing, writer, m.inPairs("`gofrs/flock`", holds.GofrsPairs(file.Name(), holds.Exclusive)))
		m.compare(writing, writer, m.inPairs("`flock`, kept open", holds.FlockPairs(holds.Exclusive)))
		m.compare(reading, m.inPairs(sharedLock, holds.LockPairs(m.solo.Lock, holds.Shared)), m.inC(rwlock, holds.RWLock, holds.Shared))
		for i, mode := range []holds.Mode{holds.Exclusive, holds.Shared} {
			m.compare([]string{writing, reading}[i],
				m.inPairs("`lock.New`", holds.LockPairs(lock.New(), mode)), m.inPairs("`sync.RWMutex`", holds.SyncPairs(mode)))
		}

		c := m.crowdOf(workers, callersEach)
		where := counted(c.Procs*c.Callers, "caller")
		m.headline(where+", all writers", inCrowd(c, sharedLock, holds.SharedLock),
			inCrowd(c, robustMutex, m.native.Subject(holds.RobustMutex)), waitP999)
		m.compare(where+", all writers", inCrowd(c, sharedLock, holds.SharedLock), inCrowd(c, plainMutex, m.native.Subject(holds.PlainMutex)))
		c.ReadPercent = 95
		m.compare(where+", 95% readers", inCrowd(c, sharedLock, holds.SharedLock), inCrowd(c, robustMutex, m.native.Subject(holds.RobustMutex)))
		m.compare(where+", 95% readers", inCrowd(c, sharedLock, holds.SharedLock), inCrowd(c, rwlock, m.native.Subject(holds.RWLock)))
		m.compare(where+", 95% readers", inCrowd(c, sharedLock, holds.SharedLock), inCrowd(c, writersFirst, m.native.Subject(holds.WritersFirst)), longestWait)
	})
}

// measureLockWait times every wait of a long run, since one that starves lasts for seconds.
func measureLockWait(s *sheet) {
	const procs, callers, pairs = 2, 2560, 3
	c := holds.Crowd{Procs: procs, Callers: s.size(callers), ReadPercent: 95, Warmup: s.span(100 * ms), Timed: s.span(4000 * ms), Counted: s.span(1000 * ms)}
	alone := c
	alone.Procs, alone.Callers = 1, c.Procs*c.Callers
	where := counted(alone.Callers, "caller") + ", 95% readers"
	all := s.repeat(where, pairs, inCrowd(c, sharedLock, holds.SharedLock), inCrowd(alone, "`sync.RWMutex`", holds.SyncLock))
	s.show(comparison{where: where, ours: all[0], theirs: all[1]}, longestWait, rate)
}

func measureWeighted(s *sheet) {
	sized := func(c holds.Crowd, permits, maxWeight int) (holds.Crowd, string) {
		c.Permits, c.MaxWeight = permits, maxWeight
		where := counted(c.Procs*c.Callers, "caller") + ", " + counted(permits, "permit")
		if maxWeight > 1 {
			where += fmt.Sprintf(", 1 to %d at a time", maxWeight)
		}
		return c, where
	}
	s.playMatch(func(m match) {
		across := func(add func(string, contender, contender, ...figure), permits, maxWeight int) {
			c, where := sized(m.crowdOf(workers, callersEach), permits, maxWeight)
			add(where, inCrowd(c, sharedWeighted, holds.SharedWeighted), inCrowd(c, systemV, m.native.Subject(holds.SystemV)))
		}
		m.compare("uncontended", m.inPairs(sharedWeighted, holds.WeightedPairs(m.solo.Weighted)), m.inC(systemV, holds.SystemV, holds.Exclusive))
		across(m.headline, workers*callersEach, 1)
		across(m.headline, fewPermits, 1)
		across(m.compare, fewPermits, fewPermits)

		m.compare("uncontended", m.inPairs(localWeighted, holds.WeightedPairs(sema.NewWeighted(1))), m.inPairs(xsync, inproc.WeightedPairs()))
		for _, size := range [][2]int{{workers * callersEach, 1}, {fewPermits, fewPermits}} {
			c, where := sized(m.crowdOf(1, workers*callersEach), size[0], size[1])
			m.compare(where, inCrowd(c, localWeighted, holds.LocalWeighted), inCrowd(c, xsync, holds.XSync))
		}
	})
}

func (m match) inC(name string, kind holds.Kind, mode holds.Mode) contender {
	return contender{name, func(ctx context.Context) (s sample, err error) {
		s.OpsPerSec, err = m.native.Pairs(ctx, kind, mode, m.span(pairWindow))
		return s, err
	}}
}

func (l *lab) crowdOf(procs, callers int) holds.Crowd {
	if l.quick {
		procs, callers = min(procs, 2), callers/16 // still more than fewPermits
	}
	return holds.Crowd{Procs: procs, Callers: callers, Warmup: l.span(100 * ms), Timed: l.span(100 * ms), Counted: l.span(300 * ms)}
}

func inCrowd(c holds.Crowd, name string, subject holds.Subject) contender {
	return contender{name, func(ctx context.Context) (sample, error) {
		f, err := c.Run(ctx, subject)
		s := sample{p999US: f.P999.Seconds() * 1e6, longestUS: f.Longest.Seconds() * 1e6}
		s.OpsPerSec, s.CPUUSPerOp = f.OpsPerSec, f.CPUSecPerOp*1e6
		return s, err
	}}
}
