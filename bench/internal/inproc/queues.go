package inproc

import (
	"context"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"go.etcd.io/etcd/pkg/v3/wait"

	"github.com/wakeup/wakeup/syncrep"
)

// A Queue holds waiters until a rising position reaches theirs.
type Queue interface {
	// Waiter is called once by each goroutine, so that a queue can keep state
	// for it between waits.
	Waiter() WaitFunc
	Advance(pos uint64) error
	Close()
}

// A WaitFunc sleeps until its queue has reached pos, or ctx ends.
type WaitFunc func(ctx context.Context, pos uint64) error

// Wakeup returns this library's queue.
func Wakeup() Queue { return wakeupQueue{syncrep.NewQueue()} }

type wakeupQueue struct{ queue *syncrep.Queue }

func (q wakeupQueue) Advance(pos uint64) error { return q.queue.Advance(syncrep.Position(pos)) }
func (q wakeupQueue) Close()                   { q.queue.CloseWithError(nil) }

func (q wakeupQueue) Waiter() WaitFunc {
	return func(ctx context.Context, pos uint64) error { return q.queue.Wait(ctx, syncrep.Position(pos)) }
}

// Etcd returns etcd's WaitTime.
func Etcd() Queue { return etcdQueue{wait.NewTimeList()} }

type etcdQueue struct{ list wait.WaitTime }

func (etcdQueue) Close() {}

func (q etcdQueue) Advance(pos uint64) error {
	q.list.Trigger(pos)
	return nil
}

func (q etcdQueue) Waiter() WaitFunc {
	return func(ctx context.Context, pos uint64) error {
		select {
		case <-q.list.Wait(pos):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Badger returns Badger's WaterMark.
func Badger() Queue {
	q := &badgerQueue{closer: z.NewCloser(1)}
	q.mark.Init(q.closer)
	return q
}

type badgerQueue struct {
	mark   y.WaterMark
	closer *z.Closer
}

func (q *badgerQueue) Waiter() WaitFunc { return q.mark.WaitForMark }
func (q *badgerQueue) Close()           { q.closer.SignalAndWait() }

func (q *badgerQueue) Advance(pos uint64) error {
	q.mark.Begin(pos)
	q.mark.Done(pos)
	return nil
}

// Cond returns a position under a [sync.Cond].
func Cond() Queue {
	q := new(condQueue)
	q.cond.L = &q.mu
	return q
}

type condQueue struct {
	mu   sync.Mutex
	cond sync.Cond
	pos  uint64
}

func (*condQueue) Close() {}

func (q *condQueue) Advance(pos uint64) error {
	q.mu.Lock()
	q.pos = pos
	q.mu.Unlock()
	q.cond.Broadcast()
	return nil
}

// Waiter cancels through [context.AfterFunc], as that function's example does.
// A waiter's first context stays registered, so reusing it costs nothing.
func (q *condQueue) Waiter() WaitFunc {
	var first context.Context
	return func(ctx context.Context, pos uint64) error {
		if first == nil {
			first = ctx
			context.AfterFunc(ctx, q.interrupt)
		} else if ctx != first {
			defer context.AfterFunc(ctx, q.interrupt)()
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		for q.pos < pos {
			if err := ctx.Err(); err != nil {
				return err
			}
			q.cond.Wait()
		}
		return nil
	}
}

func (q *condQueue) interrupt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cond.Broadcast()
}

// Channels returns a sorted list of waiters, each with a channel that it reuses.
func Channels() Queue { return new(channelQueue) }

type channelQueue struct {
	mu      sync.Mutex
	pos     uint64
	waiters []channelWaiter
}

type channelWaiter struct {
	pos   uint64
	ready chan struct{}
}

func (*channelQueue) Close() {}

func (q *channelQueue) Advance(pos uint64) error {
	q.mu.Lock()
	n := 0
	for n < len(q.waiters) && q.waiters[n].pos <= pos {
		n++
	}
	released := q.waiters[:n]
	q.pos, q.waiters = pos, q.waiters[n:]
	q.mu.Unlock()
	for _, w := range released {
		w.ready <- struct{}{}
	}
	return nil
}

func (q *channelQueue) Waiter() WaitFunc {
	ready := make(chan struct{}, 1)
	return func(ctx context.Context, pos uint64) error {
		w := channelWaiter{pos, ready}
		if !q.insert(w) {
			return nil
		}
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			if !q.remove(w) {
				<-ready
			}
			return ctx.Err()
		}
	}
}

// insert reports false if w's position has been reached.
func (q *channelQueue) insert(w channelWaiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.pos <= q.pos {
		return false
	}
	i := len(q.waiters)
	for i > 0 && q.waiters[i-1].pos > w.pos {
		i--
	}
	q.waiters = slices.Insert(q.waiters, i, w)
	return true
}

func (q *channelQueue) remove(w channelWaiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiters, w)
	if i >= 0 {
		q.waiters = slices.Delete(q.waiters, i, i+1)
	}
	return i >= 0
}
