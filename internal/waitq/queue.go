package waitq

// A Queue's waiters sleep on channels, all but one. That one, the watcher, sleeps where
// other processes can wake it. It then finishes every wait that is over, and when its own
// is, it passes the role on. So a lone caller is woken in one hop, a crowd costs its waker
// one wake, and no goroutine has to stand by.
//
// Whenever the lock is free, a Queue that has waiters has a watcher, unless it is local.

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// A Source is the protocol that embeds a Queue. It decides whose wait is over, and in what
// order, and may keep lists of its own under the Queue's lock.
type Source[T any] interface {
	// Unlock is the Queue's, unless the protocol has more to do about a Release.
	Unlock()
	// Collect runs under the lock, for a watcher that has woken or a waiter that has a
	// cause to give up. It finishes the waits that are over, and w's if there is a cause.
	Collect(w *Waiter[T], cause error)
	// Sleep is the watcher's. It returns when there may be something to collect, w is
	// done or ctx has ended, and perhaps for no reason. An error is a cause to give up.
	Sleep(ctx context.Context, w *Waiter[T]) error
	// InterruptWatcher runs under the lock, once another has finished the watcher's wait.
	InterruptWatcher()
}

// A Queue is one process's waiters, in order of arrival. Each carries a T.
type Queue[T any] struct {
	source Source[T]
	local  bool
	spare  *sync.Pool // of *Waiter[T]

	poll    BusyPoll // the watcher's
	hasNews func() bool

	_ [cacheLine]byte // every caller reads spare, and writes what follows

	mu         hook.Mutex // guards the rest; the atomics may be read without it
	waiters    List[Waiter[T]]
	watcher    atomic.Pointer[Waiter[T]]
	collecting bool // the lock's holder is the watcher
	resigned   sync.Cond
	ready      Ready
	woken      atomic.Int32 // goroutines in the last crowd, unless a watcher has slept since
}

// Init comes before all else. A local Queue has no watcher, since whoever ends a wait is in
// this process, and calls Finish.
func (q *Queue[T]) Init(source Source[T], local bool) {
	q.source, q.local, q.resigned.L, q.spare = source, local, &q.mu, new(sync.Pool)
}

// ShareWaiters has q keep its spare Waiters with those of other Queues of its type. It follows Init.
func (q *Queue[T]) ShareWaiters(spare *sync.Pool) { q.spare = spare }

// PollWith has the watcher poll before it sleeps. hasNews says, without the lock, whether there
// is something to collect. It comes before the first wait.
func (q *Queue[T]) PollWith(poll BusyPoll, hasNews func() bool) { q.poll, q.hasNews = poll, hasNews }

// Lock takes the lock, which Push, Finish, Front and AwaitResignation need.
func (q *Queue[T]) Lock() { q.mu.Lock() }

// Unlock drops the lock, and then wakes those whose waits were finished under it.
func (q *Queue[T]) Unlock() { q.Release().Wake() }

// Release is Unlock, but leaves the wakes to the caller.
func (q *Queue[T]) Release() Ready {
	// The newest waiter will probably wait the longest.
	if next := q.waiters.Back(); next != nil && q.appoint(next) {
		q.ready.add(next.wake)
	}
	ready := q.ready
	if ready.list != nil {
		q.ready = Ready{}
		q.woken.Store(int32(len(ready.list.Items)))
	}
	q.mu.Unlock()
	return ready
}

func (q *Queue[T]) appoint(w *Waiter[T]) bool {
	if q.local || q.watcher.Load() != nil {
		return false
	}
	q.watcher.Store(w)
	w.watching.Store(true)
	return true
}

// Push enters the caller's own waiter, and reports whether that is now the watcher.
func (q *Queue[T]) Push(w *Waiter[T]) bool {
	q.waiters.PushBack(w, &w.link)
	return q.appoint(w)
}

// Front returns the oldest waiter, or nil.
func (q *Queue[T]) Front() *Waiter[T] { return q.waiters.Front() }

// Len counts the waiters, under the lock.
func (q *Queue[T]) Len() int { return q.waiters.Len() }

// Watcher returns the watcher, or nil. It needs no lock.
func (q *Queue[T]) Watcher() *Waiter[T] { return q.watcher.Load() }

// Finish ends a wait, which need not have been pushed. From then on w is its goroutine's.
func (q *Queue[T]) Finish(w *Waiter[T], err error) {
	var later *Waiter[T]
	if next := w.link.Next(); next != nil {
		later = next.link.Next()
	}
	q.FinishBefore(w, later, err)
}

// FinishBefore is Finish for a source that does not go by order of arrival. later is nil, or the
// waiter that it will finish next but one. The very next would leave a prefetch too little time.
func (q *Queue[T]) FinishBefore(w, later *Waiter[T], err error) {
	if w.err, w.footprint = err, (footprint{}); later != nil {
		w.footprint = later.footprint
	}
	isWatcher := w == q.watcher.Load()
	if w.link.linked() {
		if q.waiters.Remove(&w.link); !isWatcher {
			q.ready.add(w.wake)
		}
	}
	w.done.Store(true)
	if isWatcher && !q.collecting {
		q.source.InterruptWatcher()
	}
}

// FinishAll ends every wait with err.
func (q *Queue[T]) FinishAll(err error) {
	for !q.waiters.Empty() {
		q.Finish(q.waiters.Front(), err)
	}
}

// AwaitResignation is for a Queue that takes no more waiters. It returns once no
// goroutine is, or can be, in Source.Sleep.
func (q *Queue[T]) AwaitResignation() {
	for q.watcher.Load() != nil {
		q.resigned.Wait()
	}
}
