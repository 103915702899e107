package park

import (
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A Queue is a wait queue whose watcher sleeps on a slot, so that one process's callers of a
// primitive cost its wakers what one caller would.
//
// A watcher that has a slot of its own uses that. The others share one, which the Queue holds
// for as long as any of them waits. So the Queue never has a slot that its callers would not have
// borrowed, and none of them can be refused one halfway through a wait.
type Queue struct {
	waitq.Queue[Caller] // its lock guards the rest

	host      Host
	hold      Hold
	borrowers int
	finished  uint64 // waits, other than the watcher's, since the lock was taken
	behind    int32  // the waiters but one, as the set has counted them
	interrupt bool
	sleeper   atomic.Uint32 // one more than the slot that the watcher is using, or 0
}

// A Caller is what a Queue keeps of a wait. It is the same for every protocol, so that a slot can
// keep its owner's Waiter, and the Queues of a set share the rest. A goroutine that goes from one
// to the next then has the same Waiter, which is in its cache and already follows its context.
type Caller struct {
	handle Handle

	// The rest is the protocol's.
	Core  Protocol // the caller's handle on the state
	Key   uint32
	Turns observe.Counter // only rises, and so may be read after the Waiter has moved on
}

func (c *Caller) borrows() bool { return c.handle.slot == nil }

// A Waiter is one wait in a Queue.
type Waiter = waitq.Waiter[Caller]

// Start comes before all else. The source is the protocol that embeds q.
func (q *Queue) Start(host Host, source waitq.Source[Caller]) {
	q.host = host
	q.Init(source, false)
	q.ShareWaiters(&host.set.waiters)
}

// MayShare reports whether a call on h may sleep behind another's slot. A Thread slot is a wish
// not to, and any misuse of a slot is for a call on it to report.
func (h Handle) MayShare() bool {
	s := h.slot
	return s == nil || h.Refusal() == nil && s.style != Thread && !s.prepared && (!s.borrowed || s.uses != 0)
}

// NewWaiter returns a Waiter for a call on h.
func (q *Queue) NewWaiter(ctx context.Context, h Handle) (w *Waiter) {
	s := h.slot
	if s != nil && s.waiter == nil {
		s.waiter = waitq.WaiterOn[Caller](s.wake) // its owner sleeps in one way at a time
	}
	if s != nil && s.waiter.Value.handle.slot == nil { // or this call is nested in another
		w = s.waiter
		w.Reuse(ctx, waitq.AddressOf(s))
	} else {
		w = q.Queue.NewWaiter(ctx, waitq.AddressOf(s))
	}
	w.Value.handle = h
	return w
}

// Recycle takes back a Waiter that is done, and returns the error that it was finished with.
func (q *Queue) Recycle(w *Waiter) error {
	s := w.Value.handle.slot
	if w.Value.handle, w.Value.Core = (Handle{}), nil; s != nil && w == s.waiter {
		return w.Result()
	}
	return q.Queue.Recycle(w)
}

// Admit reports whether a caller may join, and if so counts it until Finish or Dismiss. One
// that may not must wait on a slot by itself, and so finds out if there is none, or the set is closed.
func (q *Queue) Admit(w *Waiter) bool {
	if q.host.Closed() {
		return false
	}
	if h := w.Value.handle; h.slot == nil {
		// A crowd that never ended would keep the slot from those who wait for one.
		if slots := q.host.set.slotQueue; slots != nil && slots.backing.slotWait.wanted() {
			return false
		}
		if q.hold.Released() {
			var err error
			if q.hold, err = h.Hold(NoWait, func(Call) error { return nil }); err != nil {
				return false
			}
		}
		q.borrowers++
	}
	return true
}

// Dismiss undoes Admit.
func (q *Queue) Dismiss(w *Waiter) {
	if w.Value.borrows() {
		q.borrowers--
	}
}

// Finish ends the wait of a caller that was admitted.
func (q *Queue) Finish(w *Waiter, err error) {
	q.leave(w)
	q.Queue.Finish(w, err)
}

// FinishBefore is as in waitq.Queue.
func (q *Queue) FinishBefore(w, later *Waiter, err error) {
	q.leave(w)
	q.Queue.FinishBefore(w, later, err)
}

func (q *Queue) leave(w *Waiter) {
	if q.Dismiss(w); w != q.Watcher() {
		q.finished++
	}
}

// Watch is for the watcher's Sleep. It runs f on the slot that InterruptWatcher wakes.
func (q *Queue) Watch(w *Waiter, f func(Call) error) error {
	watch := func(call Call) error {
		q.sleeper.Store(call.Index() + 1) // before f tests what an interrupter has changed
		defer q.sleeper.Store(0)
		return f(call)
	}
	if w.Value.borrows() {
		return q.hold.Call(watch) // which stays as it is until this watcher has resigned
	}
	return w.Value.handle.Call(context.Background(), watch)
}

// InterruptWatcher has the watcher test its condition again, once the lock is dropped.
func (q *Queue) InterruptWatcher() { q.interrupt = true }

// Unlock gives the shared slot back if nobody needs it, and makes the wakes after dropping the lock.
func (q *Queue) Unlock() {
	if w := q.Watcher(); q.borrowers == 0 && !q.hold.Released() && (w == nil || !w.Value.borrows()) {
		q.hold.Release(func() {})
	}
	if behind := int32(max(q.Len()-1, 0)); behind != q.behind {
		q.host.set.ownCounters().usage.behind.Add(behind - q.behind)
		q.behind = behind
	}
	interrupt, finished := q.interrupt, q.finished
	q.interrupt, q.finished = false, 0
	goroutines := q.Release()
	if interrupt {
		q.wakeWatcher()
	}
	if finished != 0 {
		q.host.set.ownCounters().CountBatch(finished)
	}
	goroutines.Wake()
}

func (q *Queue) wakeWatcher() {
	if sleeper := q.sleeper.Load(); sleeper != 0 {
		var wakes Wakes
		q.host.BeginStep()
		wakes.Add(q.host, sleeper-1)
		wakes.Flush()
		q.host.EndStep()
	}
}
