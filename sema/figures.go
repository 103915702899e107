package sema

import (
	"sync/atomic"
	"unsafe"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
)

type lazyReporter = observe.Lazy[Semaphore, reporterMaker]

// This compiles only while lazyReporter is the first field, as observe.Lazy needs.
var _ [0]byte = [unsafe.Offsetof(Semaphore{}.lazyReporter)]byte{}

type reporterMaker struct{}

func (reporterMaker) Reporter(s *Semaphore) observe.Reporter {
	q := s.waiters()
	return observe.NewReporter(q.figures, q.timing.Store)
}

// counters are one process's figures for a Semaphore, whose word has no room for them.
type counters struct {
	observe.WaitCounters
	queued         atomic.Int64
	timing         atomic.Bool
	waits, flushes atomic.Uint32 // count round, for sampling
}

// sample times a few of what turn counts, if times are wanted.
func (c *counters) sample(turn *atomic.Uint32) observe.Sample {
	if c.timing.Load() && turn.Add(1)%observe.SampleEvery == 1 {
		return observe.BeginSample()
	}
	return 0
}

func (q *queue) figures() observe.Figures {
	if q.sem.closed.Load() {
		return observe.Figures{}
	}
	waits := &observe.Waits{Asleep: int(q.queued.Load())}
	q.AddTo(waits)
	f := observe.Figures{Name: q.sem.name, Kind: semaphoreKind, Waits: waits, Who: segment.Alone}
	f.Tokens = func() int { return int(q.sem.word().Load() >> tokenShift) }
	f.AddWaiters(segment.OnlyProcess, waits.Asleep)
	return f
}
