package syncrep

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
)

// A Ticket is a place in a queue. It must be finished, with Wait or Cancel, by
// one goroutine. Enqueue gives the zero Ticket for a position that has been
// reached: it is ready, and its Wait returns nil. One that came with an error is
// ready too, and its Wait returns that error.
type Ticket struct {
	queues  *queues
	ticket  park.Ticket
	primary bool
}

// Ready returns a channel that yields a value once Wait would not block. Call
// Wait then, to learn whether the position was reached or the wait failed. It
// yields once for each call, as sema.Ticket.Ready describes.
func (t Ticket) Ready() <-chan struct{} { return t.ticket.Ready() }

// Wait sleeps until the position is reached or ctx ends, and finishes the
// ticket. On a finished ticket it fails with sema.ErrFinished.
func (t Ticket) Wait(ctx context.Context) error {
	if t.queues == nil {
		return nil
	}
	err := t.ticket.Wait(ctx, t.queues.verdict)
	if t.primary {
		return notConfirmed(err)
	}
	return err
}

// Cancel takes the ticket out of its queue. On a finished ticket it does
// nothing, so it can be deferred.
func (t Ticket) Cancel() {
	// Nobody wants the verdict.
	_ = t.ticket.Finish(func(call park.Call) error { return t.queues.verdict(call, context.Canceled) })
}

// verdict returns the entry's verdict or, if there is none yet, withdraws it
// and returns cause.
func (q *queues) verdict(call park.Call, cause error) error {
	if e := q.entries.At(call.Index()); e.status.Load() != satisfied {
		return q.unsatisfied(call.Index(), e, cause)
	}
	return nil
}

func (q *queues) unsatisfied(index uint32, e *entry, cause error) error {
	status := e.status.Load()
	if isWaiting(status) {
		hook.At("queue.cancel.entered")
		if e.status.CompareAndSwap(status, withdrawn) {
			q.unlinkSoon(index)
			return cmp.Or(cause, errDamaged)
		}
		status = e.status.Load()
	}
	switch {
	case status == satisfied:
		return nil
	case uint32(status) == failed:
		return q.failure(uint32(status >> 32))
	}
	return cmp.Or(q.refusal(), errDamaged)
}

// unlinkSoon leaves a withdrawn entry to the lock's holder rather than wait.
func (q *queues) unlinkSoon(index uint32) {
	hook.At("queue.cancel.withdrawn")
	if q.lock.TryLock(waiterClass) {
		q.unlinkIfWithdrawn(q.entries.At(index))
		q.unlock()
	} else {
		q.withdrawals.Add(index)
		q.lock.Defer(lwlock.Routine)
	}
}

func notConfirmed(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotConfirmed, cause)
}
