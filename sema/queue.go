package sema

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A queue is the protocol by which one process waits on a Semaphore. The word has
// no room for slots, so the waiters sleep on a private set, and tokens are handed
// down the queue. If the word is shared, the first of them, the scout, sleeps on
// it for them all.
type queue struct {
	sem     *Semaphore
	set     *park.Set
	handle  park.Handle
	host    park.Host
	waiters table.Table[waiter]

	repaired atomic.Uint64 // the segment's departures at the last Repair

	mu     sync.Mutex // guards the links, and changes of a waiter's state
	line   waitq.List[waiter]
	scout  *waiter
	linked int
	show   func(waiters int) // tells the segment, if there is one
}

type waiter struct {
	link  waitq.Link[waiter]
	index uint32
	state atomic.Uint32
}

// A waiter's state.
const (
	queued   = iota
	scouting // still linked
	served   // it has been given a token, and unlinked
)

func newQueue(sem *Semaphore) (*queue, observe.Probe) {
	q := &queue{sem: sem, set: park.NewGrowing()}
	handle, probe, _ := q.set.Open(sem.name, semaphoreKind, q) // cannot fail in ordinary memory
	q.handle = handle
	return q, probe
}

func (q *queue) Place(l *table.Layout) { q.waiters.Place(l) }
func (q *queue) Start(host park.Host)  { q.host = host }
func (q *queue) Repair()               {} // its set has no other process
func (q *queue) Idle(uint32) bool      { return true }
func (q *queue) Close()                { q.set.Close() }

func (q *queue) Figures(host park.Host) observe.Figures {
	present := new(observe.Present)
	for index := range q.waiters.All() {
		if host.Asleep(index) {
			host.AddWaiter(present, index)
		}
	}
	return observe.Figures{Present: present}
}

func (q *queue) count(by int) {
	if q.linked += by; q.show != nil {
		q.show(q.linked)
	}
}

func (q *queue) Interrupt() {
	q.sem.closed.Store(true)
	q.set.Interrupt()
}

// An asTenant is a queue as its segment sees it.
type asTenant struct{ *queue }

func (asTenant) AwaitRepairs() {}

// Repair pays for a poster that has died or closed before its wake.
func (q asTenant) Repair(pass segment.Pass) (leftToAnother bool) {
	if departures := pass.Departures; q.repaired.Swap(departures) != departures {
		q.sem.shared.settle()
	}
	return false
}

func (q *queue) wait(ctx context.Context, call park.Call) error {
	w := q.waiters.At(call.Index())
	q.mu.Lock()
	q.link(w, call.Index())
	if q.sem.isShared() {
		q.appointScout() // only w can be, and it is awake
		q.mu.Unlock()
	} else {
		q.serveAndUnlock()
	}
	hook.At("semaphore.wait.queued")
	err := call.Await(ctx, func() bool { return w.state.Load() != queued })
	switch state := w.state.Load(); {
	case state == served:
		return nil
	case state == scouting && err == nil:
		err = park.AwaitFutex(ctx, call, q.sem.shared, func() (uint32, bool) {
			return q.serve(), w.state.Load() == served
		})
		q.sem.shared.settle()
	}
	hook.At("semaphore.wait.ended")
	return q.leave(w, err)
}

// leave returns cause, unless w has been served after all.
func (q *queue) leave(w *waiter, cause error) error {
	q.mu.Lock()
	if w.state.Load() == served {
		cause = nil
	} else {
		q.unlink(w)
	}
	if q.scout == w {
		q.scout = nil
	}
	heir, appointed := q.appointScout()
	q.mu.Unlock()
	if appointed {
		var wakes park.Wakes
		wakes.Add(q.host, heir)
		wakes.Flush()
	}
	return cause
}

func (q *queue) appointScout() (index uint32, appointed bool) {
	if !q.sem.isShared() || q.scout != nil || q.line.Empty() {
		return 0, false
	}
	q.scout = q.line.Front()
	q.scout.state.Store(scouting)
	return q.scout.index, true
}

// serve hands tokens down the queue. If waiters remain, it returns the low half of
// a word that had no tokens and said asleep, so the next post will wake.
func (q *queue) serve() uint32 {
	q.mu.Lock()
	return q.serveAndUnlock()
}

func (q *queue) serveAndUnlock() uint32 {
	var wakes park.Wakes
	defer wakes.Flush()
	for ; ; q.mu.Lock() {
		index, seen, ok := q.serveFirst()
		more := ok && !q.line.Empty()
		q.mu.Unlock()
		if ok {
			wakes.Add(q.host, index)
		}
		if !more {
			return uint32(seen | asleep)
		}
	}
}

func (q *queue) serveFirst() (index uint32, seen uint64, ok bool) {
	for word := q.sem.word(); !q.line.Empty() && !q.sem.closed.Load(); {
		if w := q.line.Front(); q.sem.TryWait() {
			index = w.index // w is its owner's again once it is served
			q.unlink(w)
			w.state.Store(served)
			return index, 0, true
		}
		if seen = word.Load(); seen < oneToken && word.CompareAndSwap(seen, seen|asleep) {
			break
		}
	}
	return 0, seen, false
}

func (q *queue) link(w *waiter, index uint32) {
	w.index = index
	w.state.Store(queued)
	q.line.PushBack(w, &w.link)
	q.count(1)
}

func (q *queue) unlink(w *waiter) {
	q.line.Remove(&w.link)
	q.count(-1)
	if q.line.Empty() && !q.sem.isShared() {
		q.sem.own.And(^uint64(asleep))
	}
}

func (q *queue) Policy() park.RepairPolicy {
	return park.RepairPolicy{}
}
