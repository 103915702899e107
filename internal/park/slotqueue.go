package park

import (
	"context"
	"errors"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A slotQueue is where one process's callers wait for a slot of a fixed or shared set. Its
// watcher claims cells for them, in order of arrival.
type slotQueue struct {
	waitq.Queue[*Slot]
	backing  *fixed
	listener waitq.Listener
	forCall  bool // a call that borrows a slot waits too

	// The queue's lock guards these.
	losses   int  // looks in vain for the first in line
	starving bool // backing.held counts a handoff
}

type slotWaiter = waitq.Waiter[*Slot]

// patience is how often the first in line is overtaken before it asks for a handoff.
const patience = 4

func newSlotQueue(backing *fixed) *slotQueue {
	l := &slotQueue{backing: backing}
	l.Init(l, false)
	return l
}

// WaitForSlots has a call that finds no slot to borrow wait for one, unless its context
// is NoWait. It comes before any call, and not on a growing set.
func (set *Set) WaitForSlots() { set.slotQueue.forCall = true }

// AcquireContext is Acquire, but waits while there is no free slot. It leaves deaths to
// the segment's watch.
func (set *Set) AcquireContext(ctx context.Context, style Style) (*Slot, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if set.slotQueue == nil || style > Thread {
		return set.Acquire(style) // which refuses
	}
	s, err := set.slotQueue.backing.acquire(style)
	if !errors.Is(err, ErrNoSlots) {
		return s, err
	}
	s = set.newSlot(style)
	if err := set.slotQueue.wait(ctx, s); err != nil {
		return nil, err
	}
	return s, nil
}

// awaitLoan follows a lend that failed with refusal, and waits for a slot if it may.
func (set *Set) awaitLoan(ctx context.Context, refusal error) (*Slot, error) {
	l := set.slotQueue
	if l == nil || !l.forCall || ctx == NoWait || !errors.Is(refusal, ErrNoSlots) {
		return nil, refusal
	}
	s := l.backing.spareSlot()
	if err := l.wait(ctx, s); err != nil {
		set.spare.Put(s)
		return nil, err
	}
	return s, s.enter()
}

// wait makes s the owner of a cell.
func (l *slotQueue) wait(ctx context.Context, s *Slot) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	set, w := l.backing.set, l.NewWaiter(ctx, 0)
	w.Value = s
	l.Lock()
	if set.closed.Load() {
		l.Finish(w, errs.ErrClosed)
	} else {
		l.Push(w)
		set.ownCounters().slotWaits.Add(1)
	}
	l.Unlock()
	hook.At("slotwait.wait.queued")
	l.Wait(ctx, w)
	hook.At("slotwait.wait.ended")
	w.Value = nil
	return Host{set}.CountEnd(observe.ForService, l.Recycle(w))
}

func (l *slotQueue) empty() bool { return l.Watcher() == nil }

// close comes after the set is marked closed. Once it returns, nobody claims a cell here.
func (l *slotQueue) close() {
	l.Lock()
	defer l.Unlock()
	l.FinishAll(errs.ErrClosed)
	l.startAfresh()
}

func (l *slotQueue) Collect(w *slotWaiter, cause error) {
	if cause != nil {
		if !w.Done() {
			l.finish(w, cause)
		}
		return
	}
	for f := l.backing; l.Front() != nil; {
		// Ask first: whoever finds a waiter then finds the handoff.
		if l.losses >= patience {
			l.requestHandoff()
		}
		prepared := f.slotWait.freed.Prepare()
		hook.At("slotwait.wait.armed")
		s := l.Front().Value
		err := s.reserveThread()
		if err == nil {
			err = f.claim(s, l.starving)
		}
		hook.At("slotwait.wait.looked")
		if errors.Is(err, ErrNoSlots) {
			l.losses++
			l.listener.Prepared = prepared
			return
		}
		l.finish(l.Front(), err)
	}
}

func (l *slotQueue) finish(w *slotWaiter, err error) {
	if w == l.Front() {
		l.startAfresh()
	}
	l.Finish(w, err)
}

// requestHandoff does nothing while another handoff stands. A handoff counts as a slot,
// so that a repair follows a death.
func (l *slotQueue) requestHandoff() {
	if !l.starving {
		l.starving = true
		l.backing.held.Add(1)
	}
	if l.backing.slotWait.handoff.CompareAndSwap(0, uint64(handoffTo(l.backing.set.self))) {
		hook.At("slotwait.handoff.made")
	}
}

// startAfresh is for when the first in line leaves.
func (l *slotQueue) startAfresh() {
	if l.starving {
		l.backing.withdraw(l.backing.set.self)
		l.backing.held.Add(-1)
	}
	l.losses, l.starving = 0, false
}

// Sleep blocks a thread only if another process may free the slot.
func (l *slotQueue) Sleep(ctx context.Context, w *slotWaiter) error {
	freed := &l.backing.slotWait.freed
	if l.backing.set.scope == futex.Shared {
		return l.listener.Sleep(ctx, freed, w.Done)
	}
	// A freer that has changed the word may have woken an earlier watcher.
	prepared := l.listener.Prepared
	if l.listener.Prepared = 0; prepared == 0 || prepared != freed.Load() || w.Done() {
		return nil
	}
	return w.Sleep(ctx)
}

// InterruptWatcher needs no lock.
func (l *slotQueue) InterruptWatcher() {
	if l.backing.set.scope == futex.Shared {
		l.listener.Interrupt()
	} else if w := l.Watcher(); w != nil {
		w.Interrupt()
	}
}
