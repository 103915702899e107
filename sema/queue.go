package sema

import (
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A queue is one process's waiters on a Semaphore, and tokens are handed down it. In
// ordinary memory the poster does that, and the word says waiting while anyone is queued.
// If the word is shared, the queue's watcher sleeps on it, and does that for them all.
type queue struct {
	waitq.Queue[struct{}]
	sem      *Semaphore
	listener waitq.Listener
	counters
	repaired atomic.Uint64     // the segment's departures at the last Repair
	show     func(waiters int) // tells the segment, if there is one
}

type waiter = waitq.Waiter[struct{}]

func newQueue(sem *Semaphore) *queue {
	q := &queue{sem: sem}
	q.Init(q, !sem.isShared())
	return q
}

// allowBusyPolls is for a shared word, and comes before the first wait.
func (q *queue) allowBusyPolls() error {
	allowed, err := waitq.BusyPollsAllowed()
	if allowed {
		q.PollWith(waitq.NewBusyPoll(&q.WaitCounters), func() bool { return q.sem.shared.Load() >= oneToken })
	}
	return err
}

func (q *queue) wait(ctx context.Context) error {
	w, began := q.NewWaiter(ctx, 0), q.sample(&q.waits)
	q.Lock()
	if q.sem.closed.Load() {
		q.Finish(w, errs.ErrClosed)
	} else if q.Push(w) {
		q.listener.Prepared = 0 // It polls before it prepares, so that a post meanwhile makes no system call.
	} else if !q.sem.isShared() {
		others := uint64(q.Len() - 1)
		q.CountBatch(min(q.serve(), others))
	}
	q.Unlock()
	hook.At("semaphore.wait.queued")
	q.Wait(ctx, w)
	q.EndWait(began)
	return q.Recycle(w)
}

// serve hands tokens down the queue, and returns how many. If waiters remain, the word
// had no tokens as it was prepared, so the next post notifies.
func (q *queue) serve() (served uint64) {
	for word := q.sem.word(); q.Front() != nil && !q.sem.closed.Load(); {
		if q.sem.TryWait() {
			q.Finish(q.Front(), nil)
			served++
			continue
		}
		hook.At("semaphore.serve.empty")
		if seen := word.Load(); seen < oneToken {
			if q.listener.Prepared = word.PrepareIf(seen); q.listener.Prepared != 0 {
				break
			}
		}
	}
	return served
}

// posted is for a Semaphore in ordinary memory.
func (q *queue) posted() {
	began := q.sample(&q.flushes)
	q.Lock()
	q.CountBatch(q.serve())
	q.Unlock()
	q.EndFlush(began)
}

func (q *queue) Collect(w *waiter, cause error) {
	if cause == nil {
		q.CountBatch(q.serve())
	} else if !w.Done() {
		q.Finish(w, q.CountEnd(observe.ForNews, cause))
	}
	if q.Front() == nil && q.sem.isShared() {
		q.sem.shared.Finish() // so that later posts make no system call
	}
}

func (q *queue) Unlock() {
	if n := q.Len(); q.queued.Swap(int64(n)) != int64(n) && q.show != nil {
		q.show(n)
	}
	if q.Front() == nil && !q.sem.isShared() {
		q.sem.own.Cancel()
	}
	q.Queue.Unlock()
}

func (q *queue) Sleep(ctx context.Context, w *waiter) error {
	return q.listener.Sleep(ctx, q.sem.shared, w.Done)
}

func (q *queue) InterruptWatcher() { q.listener.Interrupt() }

// The rest implements segment.Object.

func (q *queue) Interrupt() {
	q.sem.closed.Store(true)
	q.Lock()
	defer q.Unlock()
	q.FinishAll(errs.ErrClosed)
}

func (q *queue) Close()        { q.Interrupt() }
func (q *queue) AwaitRepairs() {}

// Repair wakes for a poster that has died or closed before it could.
func (q *queue) Repair(pass segment.Pass) (leftToAnother bool) {
	if departures := pass.Departures; q.repaired.Swap(departures) != departures {
		q.sem.shared.Finish()
	}
	return false
}
