package waitq

import (
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// A Waiter is one goroutine's wait. From Push until it is done, the Queue's lock guards it.
type Waiter[T any] struct {
	done     atomic.Bool
	watching atomic.Bool   // never set after done
	wake     chan struct{} // a stale value is harmless
	err      error
	link     Link[Waiter[T]]
	watch    Watch
	// Until the wait is finished this is its own goroutine's, and then that of one which will
	// probably run soon after.
	footprint footprint

	// Value is as its last user left it.
	Value T
}

// A footprint is what a caller reads as it returns, and if it calls again.
type footprint struct{ stack, context, data Address }

func (f *footprint) fetch() {
	f.stack.Fetch(StackLines)
	f.context.Fetch(2)
	f.data.Fetch(1)
}

// NewWaiter returns a Waiter for the calling goroutine. data is any other memory that this
// will want in the cache as it wakes.
func (q *Queue[T]) NewWaiter(ctx context.Context, data Address) *Waiter[T] {
	w, _ := q.spare.Get().(*Waiter[T])
	if w == nil {
		w = &Waiter[T]{wake: make(chan struct{}, 1)}
	}
	w.done.Store(false)
	w.footprint = footprint{Stack(), addressOfContext(ctx), data}
	return w
}

// WaiterOn returns a Waiter for its user to keep. wake has room for one value, and nobody else
// receives from it while the Waiter is in a Queue.
func WaiterOn[T any](wake chan struct{}) *Waiter[T] { return &Waiter[T]{wake: wake} }

// Reuse is NewWaiter for one that its user has kept.
func (w *Waiter[T]) Reuse(ctx context.Context, data Address) {
	w.done.Store(false)
	w.footprint = footprint{Stack(), addressOfContext(ctx), data}
}

// Result is Recycle for a Waiter that its user will keep.
func (w *Waiter[T]) Result() (err error) {
	err, w.err = w.err, nil
	return err
}

// Recycle takes back a Waiter that is done, and returns the error that it was finished with.
func (q *Queue[T]) Recycle(w *Waiter[T]) error {
	err := w.Result()
	q.spare.Put(w)
	return err
}

// Next returns the waiter that arrived after w, or nil. It needs the lock.
func (w *Waiter[T]) Next() *Waiter[T] { return w.link.Next() }

// Done reports whether the wait has been finished.
func (w *Waiter[T]) Done() bool { return w.done.Load() }

// Wait returns once w is done.
func (q *Queue[T]) Wait(ctx context.Context, w *Waiter[T]) {
	for {
		done := w.done.Load() // first, or an appointment could be missed
		if w.watching.Load() {
			q.watchUntilDone(ctx, w)
			return
		}
		if done {
			w.footprint.fetch()
			return
		}
		if cause := w.Sleep(ctx); cause != nil {
			q.Lock()
			q.source.Collect(w, cause)
			q.source.Unlock()
		}
	}
}

func (q *Queue[T]) watchUntilDone(ctx context.Context, w *Waiter[T]) {
	for done := false; !done; {
		for crowd := Crowd(q.woken.Swap(0)); crowd.Yield(); {
		}
		var cause error
		if !q.poll.Until(func() bool { return q.hasNews() || w.Done() }) {
			cause = q.source.Sleep(ctx, w)
		}
		hook.At("waitq.watcher.woken")
		if cause == nil {
			cause = ctx.Err()
		}
		done = q.collect(w, cause)
	}
}

// collect is the watcher's, and reports whether that has resigned.
func (q *Queue[T]) collect(w *Waiter[T], cause error) (done bool) {
	q.Lock()
	q.collecting = true
	q.source.Collect(w, cause)
	q.collecting = false
	if done = w.Done(); done {
		q.watcher.Store(nil)
		w.watching.Store(false)
		q.resigned.Broadcast()
	}
	q.source.Unlock()
	return done
}

// Resign is for a watcher whose Sleep will not return. Its wait ends with cause, unless it is over.
func (q *Queue[T]) Resign(w *Waiter[T], cause error) { q.collect(w, cause) }

// Sleep waits on w's channel, unless ctx has ended. It may return for no reason.
func (w *Waiter[T]) Sleep(ctx context.Context) error {
	hook.At("waitq.wait.checked")
	switch cancelled, err := Follow(ctx, &w.watch, w, AsGoroutine), ctx.Err(); {
	case err != nil:
		return err
	case cancelled == nil:
		<-w.wake
	default:
		select {
		case <-w.wake:
		case <-cancelled:
		}
	}
	return nil
}

// Interrupt ends a Sleep, and may come at any time. One that finds w done comes before the
// checks of its next wait, and must not touch a channel whose synctest bubble has ended.
func (w *Waiter[T]) Interrupt() {
	if !w.Done() || w.watching.Load() {
		Send(w.wake)
	}
}
