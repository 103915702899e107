package syncrep

import (
	"cmp"
	"fmt"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/primitive"
)

// The closure word holds one of these, or the process that is writing the cause.
const (
	open = iota
	closedPlainly
	closedWithCause
	abandoned // a process left a Watermark with positions open
	broken
)

func (q *queues) close(cause error) { q.host.Step(func() { q.closeOnce(cause) }) }

// closeOnce keeps the first cause.
func (q *queues) closeOnce(cause error) {
	if q.host.Closed() || !q.state.closure.CompareAndSwap(open, uint32(q.host.Self())) {
		return
	}
	hook.At("queue.close.claimed")
	closure := uint32(closedPlainly)
	if cause != nil {
		closure = closedWithCause
		q.cause.Put(0, q.cause.Seal(q.known(), cause))
	}
	q.state.closure.Store(closure)
	hook.At("queue.close.published")
	q.lock.Defer(lwlock.Routine)
}

// refusal returns why the queues take no more waiters, or nil.
func (q *queues) refusal() error {
	switch q.state.closure.Load() {
	case closedPlainly:
		return ErrClosed
	case closedWithCause:
		return fmt.Errorf("%w: %w", ErrClosed, q.cause.Get(q.known(), 0))
	case abandoned:
		return errAbandoned
	case broken:
		return errDamaged
	}
	return nil
}

// checkOpen is refusal for those who advance. For them a Close counts from its
// first step, since a second Close returns without waiting for the first.
func (q *queues) checkOpen() error {
	if q.state.closure.Load() == open && !q.host.Closed() {
		return nil
	}
	return cmp.Or(q.refusal(), ErrClosed)
}

func (q *queues) listErrors(list []error) error {
	known, err := primitive.KnowErrors(list)
	if err != nil {
		return fmt.Errorf("syncrep: %w", err)
	}
	q.listed.Store(&known)
	return nil
}

func (q *queues) known() primitive.KnownErrors {
	if known := q.listed.Load(); known != nil {
		return *known
	}
	return primitive.KnownErrors{}
}
