package observe

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// SampleEvery is how many sleeps, or small flushes, there are to one that is timed.
const SampleEvery = 64

// WaitCounters build a Waits. They can live in a segment.
type WaitCounters struct {
	batchSizes, flushNanos, waitNanos Recorder
	cancelled, timedOut               atomic.Uint64
	pollHits, pollMisses              atomic.Uint64
}

// CountEnd counts a wait that cause has ended, if that is a context's error, and returns cause.
func (c *WaitCounters) CountEnd(cause error) error {
	if errors.Is(cause, context.Canceled) {
		c.cancelled.Add(1)
	} else if errors.Is(cause, context.DeadlineExceeded) {
		c.timedOut.Add(1)
	}
	return cause
}

// CountPoll counts a busy poll, and whether it saved a sleep.
func (c *WaitCounters) CountPoll(hit bool) {
	if hit {
		c.pollHits.Add(1)
	} else {
		c.pollMisses.Add(1)
	}
}

// CountBatch counts the sleepers that were woken together, if there were any.
func (c *WaitCounters) CountBatch(sleepers uint64) {
	if sleepers != 0 {
		c.batchSizes.Record(sleepers)
	}
}

// A Sample is when something began, or zero if that is not being timed.
type Sample time.Duration

var processStart = time.Now()

// BeginSample reads the clock.
func BeginSample() Sample { return Sample(time.Since(processStart)) }

func (s Sample) end(nanos *Recorder) {
	if s != 0 {
		nanos.Record(uint64(BeginSample() - s))
	}
}

// EndFlush records how long a flush took.
func (c *WaitCounters) EndFlush(s Sample) { s.end(&c.flushNanos) }

// EndWait records how long a sleep took.
func (c *WaitCounters) EndWait(s Sample) { s.end(&c.waitNanos) }

// AddTo adds what was counted to w.
func (c *WaitCounters) AddTo(w *Waits) {
	c.batchSizes.AddTo(&w.BatchSizes)
	c.flushNanos.AddTo(&w.FlushNanos)
	c.waitNanos.AddTo(&w.WaitNanos)
	w.Cancelled += c.cancelled.Load()
	w.TimedOut += c.timedOut.Load()
	w.PollHits += c.pollHits.Load()
	w.PollMisses += c.pollMisses.Load()
}
