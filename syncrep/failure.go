package syncrep

// Fail and Reset take these steps, under the lock:
//
//  1. Write the cause beside the last ones, with the position that has been reached.
//  2. Begin a new epoch. From here, a wait of an earlier one that is not yet linked
//     trusts no position, and fails when it gets the lock.
//  3. Move the position, if it is a Reset.
//  4. Fail the linked waiters. Only now can anyone hear of the call, so a waiter
//     that tries again finds the new position. Their watchers fail the rest.
//
// If the caller dies after step 2, the repair takes step 4 before it releases anyone.
// It does not take step 3, which could undo an Advance made since the death.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

// keptCauses is how many of the latest causes a waiter can still find.
const keptCauses = 64

type failures struct {
	// reached is the position at which the epoch before each cause ended.
	reached []atomic.Uint64

	// The cause that began an epoch is at its number, modulo one more than keptCauses.
	// A cause for each slot would make a Queue four times the size.
	mu      sync.RWMutex            // among one process's callers
	records []primitive.ErrorRecord // in a segment
	causes  []error                 // in ordinary memory, from the first Fail
}

func (f *failures) place(l *table.Layout) {
	f.reached = table.PlaceSlice[atomic.Uint64](l, keptCauses+1)
	if l.Shared() {
		f.records = table.PlaceSlice[primitive.ErrorRecord](l, keptCauses+1)
	}
}

var (
	errNoCause   = errors.New("no cause was given")
	errForgotten = fmt.Errorf("its cause is no longer among the last %d", keptCauses)
)

func (q *queues) fail(ctx context.Context, h park.Handle, cause error, move func()) error {
	keep := q.failures.seal(q.known(), cmp.Or(cause, errNoCause))
	return q.locked(ctx, h, func() (wakes park.Wakes, _ error) {
		q.catchUp(&wakes) // an advancer may have stopped or died after raising the position
		next := q.state.epoch.Load() + 1
		keep(next)
		q.failures.reached[next%(keptCauses+1)].Store(q.levels[0].caughtUp.Load())
		hook.At("queue.fail.written")
		q.state.epoch.Add(1)
		hook.At("queue.fail.begun")
		move()
		q.failWaiters(&wakes)
		return wakes, nil
	})
}

func (w *waitlist) moveTo(pos Position) {
	// First, or an Advance that follows the move could think that it has nothing to do.
	w.caughtUp.Store(0)
	w.released.Store(uint64(pos))
	hook.At("queue.fail.moved")
}

// failWaiters fails those who were linked in an earlier epoch.
func (q *queues) failWaiters(wakes *park.Wakes) {
	epoch := q.state.epoch.Load()
	if q.failures == nil || q.state.settled.Load() == epoch {
		return
	}
	q.host.BeginStep()
	defer q.host.EndStep()
	w := &q.levels[0]
	for l, e := w.first(); e != nil && !q.damaged; l, e = w.first() {
		w.remove(e)
		hook.At("queue.fail.unlinked")
		q.decide(uint32(l-1), e, epoch<<32|failed, wakes)
	}
	q.state.settled.Store(epoch)
}

// outcome returns the result of a wait whose epoch has ended while it had no entry.
func (q *queues) outcome(epoch uint64, pos Position) error {
	if q.waives && q.state.closure.Load() != broken || q.failures != nil && pos <= q.reachedIn(epoch) {
		return nil
	}
	return q.failure(uint32(epoch + 1))
}

// reachedIn returns the position at which an epoch ended, or zero if that has been forgotten.
func (q *queues) reachedIn(epoch uint64) Position {
	reached := Position(q.failures.reached[(epoch+1)%(keptCauses+1)].Load())
	if q.state.epoch.Load()-epoch > keptCauses { // only now: it may be a later epoch's
		return 0
	}
	return reached
}

// seal calls the cause's methods now, so that none runs under the lock.
func (f *failures) seal(known primitive.KnownErrors, cause error) (keep func(epoch uint64)) {
	var record primitive.ErrorRecord
	if f.records != nil {
		record = known.Encode(cause)
	}
	return func(epoch uint64) {
		f.mu.Lock()
		defer f.mu.Unlock()
		at := epoch % (keptCauses + 1)
		if f.records != nil {
			f.records[at] = record
			return
		}
		if f.causes == nil {
			f.causes = make([]error, keptCauses+1)
		}
		f.causes[at] = cause
	}
}

// failure returns the error of a wait that an epoch ended, given the low half of its number.
func (q *queues) failure(low uint32) error {
	f := q.failures
	if f == nil {
		return errDamaged
	}
	epoch := q.state.epoch.Load()
	epoch -= uint64(uint32(epoch) - low)
	var cause error
	f.mu.RLock()
	if at := epoch % (keptCauses + 1); f.records != nil {
		cause = q.known().Decode(&f.records[at])
	} else if f.causes != nil {
		cause = f.causes[at]
	}
	f.mu.RUnlock()
	// Only now: another process may have been writing over it.
	if q.state.epoch.Load()-epoch >= keptCauses {
		cause = errForgotten
	}
	return fmt.Errorf("%w: %w", ErrFailed, cause)
}
