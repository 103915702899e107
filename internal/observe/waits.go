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
	cancelled, timedOut               ends
	pollHits, pollMisses              atomic.Uint64
}

// A Purpose says what it means when a wait is ended by its context.
type Purpose uint8

const (
	// ForService is a wait for what a healthy service gives soon, such as a lock. To give it up is a sign of trouble.
	ForService Purpose = iota
	// ForNews is a wait for what may rightly never come, such as a signal; or one whose primitive has a count of its own.
	ForNews
	// Uncounted is the wait of an idle leader, or of one caller on behalf of others.
	Uncounted
)

type ends [Uncounted]atomic.Uint64

// CountEnd counts a wait that cause has ended, if that is a context's error, and returns cause.
func (c *WaitCounters) CountEnd(p Purpose, cause error) error {
	switch {
	case p == Uncounted:
	case errors.Is(cause, context.Canceled):
		c.cancelled[p].Add(1)
	case errors.Is(cause, context.DeadlineExceeded):
		c.timedOut[p].Add(1)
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

// End records how long ago that was.
func (s Sample) End(nanos *Recorder) {
	if s != 0 {
		nanos.Record(uint64(BeginSample() - s))
	}
}

// EndFlush records how long a flush took.
func (c *WaitCounters) EndFlush(s Sample) { s.End(&c.flushNanos) }

// EndWait records how long a sleep took.
func (c *WaitCounters) EndWait(s Sample) { s.End(&c.waitNanos) }

// AddTo adds what was counted to w.
func (c *WaitCounters) AddTo(w *Waits) {
	c.batchSizes.AddTo(&w.BatchSizes)
	c.flushNanos.AddTo(&w.FlushNanos)
	c.waitNanos.AddTo(&w.WaitNanos)
	cancelled, timedOut := c.cancelled[ForService].Load(), c.timedOut[ForService].Load()
	w.CancelledCalls += cancelled
	w.TimedOutCalls += timedOut
	w.Cancelled += cancelled + c.cancelled[ForNews].Load()
	w.TimedOut += timedOut + c.timedOut[ForNews].Load()
	w.PollHits += c.pollHits.Load()
	w.PollMisses += c.pollMisses.Load()
}
