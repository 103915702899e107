package primitive

import (
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A Queue is a wait queue whose watcher sleeps on a slot, so that one process's callers of a
// primitive cost its wakers what one caller would.
//
// A watcher that has a slot of its own uses that. The others share one, which the Queue holds
// for as long as any of them waits. So the Queue never has a slot that its callers would not have
// borrowed, and none of them can be refused one halfway through a wait.
type Queue[T any] struct {
	waitq.Queue[Caller[T]] // its lock guards the rest

	host      park.Host
	hold      park.Hold
	borrowers int
	finished  uint64 // waits, other than the watcher's, since the lock was taken
	interrupt bool
	sleeper   atomic.Uint32 // one more than the slot that the watcher is using, or 0
}

// A Caller is what a Queue keeps of a wait.
type Caller[T any] struct {
	Wait   T
	handle park.Handle
}

// A Waiter is one wait in a Queue.
type Waiter[T any] = waitq.Waiter[Caller[T]]

// Start comes before all else. The source is the protocol that embeds q.
func (q *Queue[T]) Start(host park.Host, source waitq.Source[Caller[T]]) {
	q.host = host
	q.Init(source, false)
}

// Admit reports whether a call on h may join, and if so counts it until Finish or Dismiss. One
// that may not must wait on a slot by itself, and so finds out if there is none, or the set is closed.
func (q *Queue[T]) Admit(h park.Handle, w *Waiter[T]) bool {
	if q.host.Closed() {
		return false
	}
	if w.Value.handle = h; h.Borrows() {
		if q.hold.Released() {
			var err error
			if q.hold, err = h.Hold(park.NoWait, func(park.Call) error { return nil }); err != nil {
				return false
			}
		}
		q.borrowers++
	}
	return true
}

// Dismiss undoes Admit.
func (q *Queue[T]) Dismiss(w *Waiter[T]) {
	if w.Value.handle.Borrows() {
		q.borrowers--
	}
}

// Finish ends the wait of a caller that was admitted.
func (q *Queue[T]) Finish(w *Waiter[T], err error) {
	if q.Dismiss(w); w != q.Watcher() {
		q.finished++
	}
	q.Queue.Finish(w, err)
}

// Watch is for the watcher's Sleep. It runs f on the slot that InterruptWatcher wakes.
func (q *Queue[T]) Watch(w *Waiter[T], f func(park.Call) error) error {
	watch := func(call park.Call) error {
		q.sleeper.Store(call.Index() + 1) // before f tests what an interrupter has changed
		defer q.sleeper.Store(0)
		return f(call)
	}
	if w.Value.handle.Borrows() {
		return q.hold.Call(watch) // which stays as it is until this watcher has resigned
	}
	return w.Value.handle.Call(context.Background(), watch)
}

// InterruptWatcher has the watcher test its condition again, once the lock is dropped.
func (q *Queue[T]) InterruptWatcher() { q.interrupt = true }

// Unlock gives the shared slot back if nobody needs it, and makes the wakes after dropping the lock.
func (q *Queue[T]) Unlock() {
	if w := q.Watcher(); q.borrowers == 0 && !q.hold.Released() && (w == nil || !w.Value.handle.Borrows()) {
		q.hold.Release(func() {})
	}
	interrupt, finished := q.interrupt, q.finished
	q.interrupt, q.finished = false, 0
	goroutines := q.Release()
	if interrupt {
		q.wakeWatcher()
	}
	if finished != 0 {
		q.host.CountBatch(finished)
	}
	goroutines.Wake()
}

func (q *Queue[T]) wakeWatcher() {
	if sleeper := q.sleeper.Load(); sleeper != 0 {
		var wakes park.Wakes
		q.host.BeginStep()
		wakes.Add(q.host, sleeper-1)
		wakes.Flush()
		q.host.EndStep()
	}
}
