package syncrep

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
)

// A Ticket is a place in a queue. It must be finished, with Wait or Cancel, by
// one goroutine. Enqueue gives the zero Ticket for a position that has been
// reached: it is ready, and its Wait returns nil.
type Ticket struct {
	queues  *queues
	ticket  park.Ticket
	primary bool
}

// Ready returns a channel that can be received from once Wait would not block.
// Call Wait then, to learn whether the position was reached or the queue closed.
func (t Ticket) Ready() <-chan struct{} { return t.ticket.Ready() }

// Wait sleeps until the position is reached or ctx ends, and finishes the
// ticket. On a finished ticket it fails with sema.ErrFinished.
func (t Ticket) Wait(ctx context.Context) error {
	if t.queues == nil {
		return nil
	}
	s, err := t.ticket.Begin()
	if err == nil {
		err = t.queues.finish(s, s.AwaitPrepared(ctx))
		s.End()
	}
	if t.primary {
		return notConfirmed(err)
	}
	return err
}

// Cancel takes the ticket out of its queue. On a finished ticket it does
// nothing, so it can be deferred.
func (t Ticket) Cancel() {
	if s, err := t.ticket.Begin(); err == nil {
		_ = t.queues.finish(s, context.Canceled) // nobody wants the verdict
		s.End()
	}
}

func (q *queues) finish(s *park.Slot, cause error) error {
	s.Finish()
	return q.verdict(q.entries.At(s.Index()), cause)
}

// verdict returns the entry's verdict or, if there is none yet, withdraws it
// and returns cause.
func (q *queues) verdict(e *entry, cause error) error {
	status := e.status.Load()
	if isWaiting(status) {
		pause.At("queue.cancel.entered")
		if e.status.CompareAndSwap(status, idle) {
			return q.withdrawn(e, cause)
		}
		status = e.status.Load()
	}
	if status == satisfied {
		return nil
	}
	return cmp.Or(q.refusal(), errDamaged)
}

func (q *queues) withdrawn(e *entry, cause error) error {
	pause.At("queue.cancel.withdrawn")
	if q.lock.TryLock(waiterClass) {
		q.unlink(e)
		q.unlock()
	}
	return cmp.Or(cause, errDamaged)
}

func notConfirmed(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotConfirmed, cause)
}
