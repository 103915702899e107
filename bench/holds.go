//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/wakeup/wakeup/bench/internal/glibc"
	"github.com/wakeup/wakeup/bench/internal/holds"
	"github.com/wakeup/wakeup/bench/internal/inproc"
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
	operations  = commits.called("operations/s")
	cpuPerOp    = cpuTime.called("CPU per operation")
	waitP999    = figure{"p99.9 wait", micros, func(s sample) float64 { return s.p999US }}
	longestWait = figure{"longest wait", micros, func(s sample) float64 { return s.longestUS }}
)

// A match is what the sections on holds share. Each of its methods adds a table,
// until one has failed.
type match struct {
	*lab
	ctx    context.Context
	sheet  *sheet
	native holds.Native
	solo   *holds.Solo
	err    error
}

func (l *lab) newMatch(ctx context.Context, s *sheet) (*match, error) {
	program, err := glibc.BuildHolds(ctx, l.scratch)
	if err != nil {
		return nil, err
	}
	solo, err := holds.OpenSolo()
	return &match{lab: l, ctx: ctx, sheet: s, native: holds.Native(program), solo: solo}, err
}

func (m *match) close() error { return errors.Join(m.err, m.solo.Close()) }

func measureLocks(ctx context.Context, l *lab, s *sheet) error {
	file, err := os.CreateTemp("/dev/shm", "wakeup-bench-") // off the disk, as ours are
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	m, err := l.newMatch(ctx, s)
	if err != nil {
		return err
	}
	for _, mode := range []holds.Mode{holds.Exclusive, holds.Shared} {
		contenders := []contender{l.inPairs(sharedLock, holds.LockPairs(m.solo.Lock, mode))}
		if mode == holds.Exclusive {
			contenders = append(contenders, m.inC(robustMutex, holds.RobustMutex, mode), m.inC(plainMutex, holds.PlainMutex, mode))
		}
		m.alone("uncontended, "+string(mode), append(contenders, m.inC(rwlock, holds.RWLock, mode),
			l.inPairs("`gofrs/flock`", holds.GofrsPairs(file.Name(), mode)), l.inPairs("`flock`, kept open", holds.FlockPairs(mode)))...)
	}
	for _, mode := range []holds.Mode{holds.Exclusive, holds.Shared} {
		m.alone("one process, uncontended, "+string(mode),
			l.inPairs("`lock.New`", holds.LockPairs(lock.New(), mode)), l.inPairs("`sync.RWMutex`", holds.SyncPairs(mode)))
	}
	locks := []entrant{
		{sharedLock, holds.SharedLock},
		{robustMutex, m.native.Subject(holds.RobustMutex)}, {plainMutex, m.native.Subject(holds.PlainMutex)},
		{rwlock, m.native.Subject(holds.RWLock)}, {writersFirst, m.native.Subject(holds.WritersFirst)},
	}
	c := l.crowdOf(workers, callersEach)
	m.crowded("all writers", c, locks...)
	c.ReadPercent = 95
	m.crowded("95% readers", c, locks...)
	return m.close()
}

func measureWeighted(ctx context.Context, l *lab, s *sheet) error {
	m, err := l.newMatch(ctx, s)
	if err != nil {
		return err
	}
	sized := func(c holds.Crowd, permits, maxWeight int, entrants []entrant) {
		c.Permits, c.MaxWeight = permits, maxWeight
		weights := "one at a time"
		if maxWeight > 1 {
			weights = fmt.Sprintf("1 to %d at a time", maxWeight)
		}
		m.crowded(counted(permits, "permit")+", "+weights, c, entrants...)
	}
	m.alone("uncontended", l.inPairs(sharedWeighted, holds.WeightedPairs(m.solo.Weighted)), m.inC(systemV, holds.SystemV, holds.Exclusive))
	c, across := l.crowdOf(workers, callersEach), []entrant{{sharedWeighted, holds.SharedWeighted}, {systemV, m.native.Subject(holds.SystemV)}}
	sized(c, c.Procs*c.Callers, 1, across)
	sized(c, fewPermits, 1, across)
	sized(c, fewPermits, fewPermits, across)

	m.alone("one process, uncontended", l.inPairs(localWeighted, holds.WeightedPairs(sema.NewWeighted(1))), l.inPairs(xsync, inproc.WeightedPairs()))
	c, within := l.crowdOf(1, workers*callersEach), []entrant{{localWeighted, holds.LocalWeighted}, {xsync, holds.XSync}}
	sized(c, c.Callers, 1, within)
	sized(c, fewPermits, fewPermits, within)
	return m.close()
}

func (m *match) inC(name string, kind holds.Kind, mode holds.Mode) contender {
	return contender{name, func(ctx context.Context) (s sample, err error) {
		s.OpsPerSec, err = m.native.Pairs(ctx, kind, mode, m.span(pairWindow))
		return s, err
	}}
}

func (m *match) alone(label string, contenders ...contender) {
	m.play(label, 9, contenders, pairRate, pairTime)
}

// An entrant is a named subject for a crowd.
type entrant struct {
	name    string
	subject holds.Subject
}

func (l *lab) crowdOf(procs, callers int) holds.Crowd {
	if l.quick {
		procs, callers = min(procs, 2), callers/16 // still more than fewPermits
	}
	return holds.Crowd{Procs: procs, Callers: callers, Warmup: l.span(100 * ms), Timed: l.span(200 * ms), Counted: l.span(400 * ms)}
}

func (m *match) crowded(label string, c holds.Crowd, entrants ...entrant) {
	var contenders []contender
	for _, e := range entrants {
		contenders = append(contenders, contender{e.name, func(ctx context.Context) (sample, error) {
			f, err := c.Run(ctx, e.subject)
			s := sample{p999US: f.P999.Seconds() * 1e6, longestUS: f.Longest.Seconds() * 1e6}
			s.OpsPerSec, s.CPUUSPerOp = f.OpsPerSec, f.CPUSecPerOp*1e6
			return s, err
		}})
	}
	who := "one process, "
	if c.Procs > 1 {
		who = fmt.Sprintf("%d processes x ", c.Procs)
	}
	m.play(who+counted(c.Callers, "caller")+", "+label, 5, contenders, operations, cpuPerOp, waitP999, longestWait)
}

// play adds a table whose ratios are the first contender's rate over each other's.
func (m *match) play(label string, runs int, contenders []contender, rate figure, others ...figure) {
	if m.err != nil {
		return
	}
	all, err := m.interleave(m.ctx, runs, contenders...)
	if err != nil {
		m.err = fmt.Errorf("%s: %w", label, err)
		return
	}
	m.sheet.lead(label, all, rate, others...)
}
