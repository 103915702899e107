package sema

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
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
	queued                            atomic.Int64
	cancelled, timedOut               atomic.Uint64
	batchSizes, flushNanos, waitNanos observe.Recorder
	timing                            atomic.Bool
	waits, flushes                    atomic.Uint32 // count round, for sampling
}

// sample reads the clock for one in 64 of what turn counts, if times are wanted.
func (c *counters) sample(turn *atomic.Uint32) (began time.Time) {
	if c.timing.Load() && turn.Add(1)%64 == 1 {
		began = time.Now()
	}
	return began
}

func record(nanos *observe.Recorder, began time.Time) {
	if !began.IsZero() {
		nanos.Record(uint64(time.Since(began)))
	}
}

func (c *counters) countBatch(served uint64) {
	if served != 0 {
		c.batchSizes.Record(served)
	}
}

func (c *counters) countEnd(cause error) {
	if errors.Is(cause, context.Canceled) {
		c.cancelled.Add(1)
	} else if errors.Is(cause, context.DeadlineExceeded) {
		c.timedOut.Add(1)
	}
}

func (q *queue) figures() observe.Figures {
	if q.sem.closed.Load() {
		return observe.Figures{}
	}
	waits := &observe.Waits{Asleep: int(q.queued.Load()), Cancelled: q.cancelled.Load(), TimedOut: q.timedOut.Load()}
	q.batchSizes.AddTo(&waits.BatchSizes)
	q.flushNanos.AddTo(&waits.FlushNanos)
	q.waitNanos.AddTo(&waits.WaitNanos)
	f := observe.Figures{Name: q.sem.name, Kind: semaphoreKind, Waits: waits, Who: segment.Alone}
	f.Tokens = func() int { return int(q.sem.word().Load() >> tokenShift) }
	f.AddWaiters(segment.OnlyProcess, waits.Asleep)
	return f
}
