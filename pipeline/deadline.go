package pipeline

// A request's deadline crosses to the leader as Unix microseconds, rounded up. Zero is none.

import (
	"context"
	"sync/atomic"
	"time"
)

// Deadline returns when the caller of request i will give up, if it will: at the deadline of Call's context,
// or at its Client's Timeout. It is never too early, unless the system's clock is set meanwhile. So a leader
// can skip a request whose deadline has passed, but should Fail it, as its caller may not have noticed yet.
// It panics if Lead has returned.
func (b Batch) Deadline(i int) (deadline time.Time, ok bool) {
	r := b.readable().runOf(i)
	ln := r.account.lane
	micros := ln.deadline(r.numberOf(i)).Load()
	if timeout := time.Duration(ln.timeout.Load()); timeout != 0 {
		micros = earlier(micros, microsOf(time.Now().Add(timeout))) // for a request that has yet to be dated
	}
	if micros == 0 {
		return time.Time{}, false
	}
	return time.UnixMicro(micros), true
}

func microsOf(t time.Time) int64 { return max(t.UnixMicro()+1, 1) }

func deadlineOf(ctx context.Context) int64 {
	if deadline, ok := ctx.Deadline(); ok {
		return microsOf(deadline)
	}
	return 0
}

func earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (ln *lane) deadline(number uint64) *atomic.Int64 {
	return &ln.deadlines[ln.requests.position(number)]
}

// setDeadline leaves the cache line shared if there is nothing to change.
func (ln *lane) setDeadline(number uint64, to int64) {
	if deadline := ln.deadline(number); deadline.Load() != to {
		if !ln.dated.Load() {
			ln.dated.Store(true)
		}
		deadline.Store(to)
	}
}
