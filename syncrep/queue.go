package syncrep

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

type reporter = observe.Reporter

// A Queue holds waiters until a position reaches theirs. That starts at zero,
// and falls only in [Queue.Reset]. A Queue is safe for concurrent use.
type Queue struct {
	reporter
	view primitive.View[*queues]
}

// NewQueue returns a Queue for one process.
func NewQueue() *Queue {
	q, _ := OpenQueue(primitive.Private(), "") // cannot fail in ordinary memory
	return q
}

// OpenQueue returns the Queue called name on set, creating it if need be. On a
// set in ordinary memory, every call makes a new Queue.
func OpenQueue(set *sema.Set, name string) (*Queue, error) {
	view, reporter, err := primitive.Open(set, name, kind.Kind{Family: kind.Queue}, newQueue())
	if err != nil {
		return nil, fmt.Errorf("syncrep: open queue %q: %w", name, err)
	}
	return &Queue{reporter, view}, nil
}

func newQueue() *queues {
	return &queues{names: []string{"position"}, watermark: true, failures: new(failures)}
}

// QueueSize returns the segment space that OpenQueue needs on a set with that
// many slots.
func QueueSize(slots int) int { return primitive.Size(slots, newQueue()) }

// With returns a view of q that sleeps on slot, for the goroutine that owns
// it. Without one, a process's waits share one slot of the set, and each ticket borrows
// its own. Either can fail with [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (q *Queue) With(slot *sema.Slot) *Queue {
	return &Queue{q.reporter, q.view.With(slot)}
}

// Wait sleeps until the queue has reached pos, or ctx ends. If pos has been
// reached already it returns nil, even in a closed queue or under a dead context.
func (q *Queue) Wait(ctx context.Context, pos Position) error {
	return q.view.Core.wait(ctx, q.view.Handle, 0, pos)
}

// Enqueue is the first half of Wait, for a caller that has other work to do or
// wants to select. ctx covers only the short wait for the queue's lock.
func (q *Queue) Enqueue(ctx context.Context, pos Position) (Ticket, error) {
	return q.view.Core.enqueue(ctx, q.view.Handle, 0, pos)
}

// Advance raises the position to pos, if that is higher, and releases the waiters
// at or below it. It wakes one in each process, in one batch, and that one wakes the
// rest, lowest first. So its cost follows the number of those processes, and of
// tickets and [sema.Thread] slots, which are each woken. It never blocks: if a waiter has the queue's lock,
// that waiter does the waking. It fails only if the queue is closed or broken.
func (q *Queue) Advance(pos Position) error {
	queues := q.view.Core
	if err := queues.checkOpen(); err != nil {
		return err
	}
	queues.host.SyncRace()
	// Not only if this call raises the position: whoever did may be stopped.
	if Position(queues.levels[0].caughtUp.Load()) < pos {
		queues.host.Step(func() { queues.advance(pos) })
	}
	if queues.host.Closed() {
		return ErrClosed
	}
	// Only damage: a close by now may come from a waiter that this call released.
	if queues.state.closure.Load() == broken {
		return errDamaged
	}
	return nil
}

func (q *queues) advance(pos Position) {
	q.levels[0].raise(pos)
	hook.At("queue.advance.raised")
	if q.lock.TryLockSoon(senderClass) {
		var wakes park.Wakes
		q.catchUp(&wakes)
		q.unlockWith(&wakes)
	} else {
		q.lock.Defer(lwlock.Routine)
	}
}

// Fail ends the waits that have begun, tickets too, in every process, and leaves
// the queue open: for a change of leader, say. Each gets an error that matches
// [ErrFailed] and this call's cause, and no later Advance can satisfy it. cause
// may be nil; in a segment it arrives as [Queue.ListErrors] says. A waiter that looks
// only after 64 further calls gets ErrFailed without its cause; and, unless it has a ticket,
// does so even if its position had been reached.
//
// A wait that overlaps the call may count as before it or after. To be sure which,
// call Enqueue and Fail under one lock, or from one goroutine.
// A call that is still waiting for a slot fails once it has one.
//
// ctx covers only the short wait for the queue's lock, which needs no free slot
// unless a stopped process has the lock. If that wait fails, nothing has changed.
func (q *Queue) Fail(ctx context.Context, cause error) error {
	return q.view.Core.fail(ctx, q.view.Handle, cause, func() {})
}

// Reset is [Queue.Fail], and also moves the position to pos, which may be lower:
// for a log that was truncated. It fails the waits at or below pos too.
//
// An Advance that overlaps the call may be undone by it, or count for the new log, so
// stop advancing along the old one first. If the process dies in Reset, the waits
// may have failed with the position unmoved, but never the reverse.
func (q *Queue) Reset(ctx context.Context, pos Position, cause error) error {
	queues := q.view.Core
	return queues.fail(ctx, q.view.Handle, cause, func() { queues.levels[0].moveTo(pos) })
}

// Position returns the highest position that the queue was advanced to, counting
// from the last Reset. Once its segment is closed it returns zero.
func (q *Queue) Position() Position { return q.view.Core.position(0) }

// CloseWithError closes the queue for the rest of the run, in every process. Every wait for a
// position not yet reached, now and later, gets an error that matches
// [ErrClosed] and cause. cause may be nil; in a segment it arrives as
// [Queue.ListErrors] says. The first call wins.
//
// A queue needs no closing otherwise. To detach one process, close its set.
func (q *Queue) CloseWithError(cause error) { q.view.Core.close(cause) }

// ListErrors lists the errors that errors.Is can still find in a cause, after that has passed
// through a segment as a [shm.PeerError], as a pipeline's Config.Errors does. This library's and
// context's need no listing.
//
// Call it after opening, in each process that gives or gets such a cause.
// It replaces this Queue's earlier list.
func (q *Queue) ListErrors(list ...error) error { return q.view.Core.listErrors(list) }
