package syncrep

// The part that a Queue and a Primary share: waitlists under one lock.
//
// An entry's status is the truth about its wait. The lock's holder moves it
// from waiting to a verdict, after unlinking it. The waiter moves it from
// waiting to idle to cancel, without the lock, so a context ends a wait even if
// the holder is stopped; the entry is then unlinked by whoever next meets it.
//
// Advancing, closing and recovery never wait for the lock either. They publish
// their change and defer catchUp to the holder.

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/relay"
	"github.com/wakeup/wakeup/shm"
)

// An entry's status is one of these, or waitStatus.
const (
	idle = iota
	satisfied
	refused // the queues are closed or broken
	waiting
)

// waitStatus names the waiter, so that recovery can tell a dead one's entry,
// and its level, so that the depths can be counted without the lock.
func waitStatus(id park.ID, level Level) uint64 {
	return uint64(id.Generation())<<32 | uint64(level)<<8 | waiting
}

func isWaiting(status uint64) bool { return uint8(status) == waiting }

const (
	waiterClass lwlock.Class = iota
	senderClass
)

// The closure word holds one of these, or the process that is writing the cause.
const (
	open = iota
	closedPlainly
	closedWithCause
	broken
)

type queuesState struct {
	closure atomic.Uint32
	waived  atomic.Bool // nobody need wait: a Primary has no synchronous standbys
	cause   relay.Record
}

type hitCount struct {
	atomic.Uint64
	_ [56]byte
}

type queues struct {
	set       *park.Set
	state     *queuesState
	lock      lwlock.Lock
	levels    []waitlist
	entries   park.Table[entry]
	hits      []hitCount // per process: waits that the watermark kept from the lock
	watermark bool
	cause     error // stands for state.cause in ordinary memory

	// Guarded by the lock.
	damaged bool
	dummy   entry
}

func (q *queues) place(set *park.Set, l *park.Layout, levels int) {
	q.set = set
	q.state = park.Place[queuesState](l)
	q.lock.Place(set, l)
	q.hits = park.PlacePerProcess[hitCount](l)
	park.PlaceTable(l, &q.entries, 1)
	q.levels = make([]waitlist, levels)
	for i := range q.levels {
		w := &q.levels[i]
		w.queues, w.waitlistState = q, park.Place[waitlistState](l)
		park.PlaceTable(l, &w.heap, 1)
	}
}

// start has refresh, if not nil, run under the lock before each catchUp.
func (q *queues) start(region *park.Region, refresh func(lwlock.Work)) {
	q.lock.Init(func(work lwlock.Work, wakes *park.Wakes) {
		if work&lwlock.Repair != 0 {
			q.rebuild()
		}
		if refresh != nil {
			refresh(work)
		}
		q.catchUp(wakes)
	})
	q.set.OnDeparture(region, func() {
		if closer := q.state.closure.Load(); closer > broken && !q.set.Alive(shm.Process(closer)) {
			q.state.closure.CompareAndSwap(closer, closedPlainly)
		}
		q.lock.Recover()
	})
}

// wait is enqueue and Ticket.Wait in one, without the cost of a ticket.
func (q *queues) wait(ctx context.Context, bound *park.Slot, level Level, pos Position) error {
	s, err := q.begin(ctx, bound, level, pos)
	if s == nil {
		return err
	}
	defer s.End()
	e, err := q.join(ctx, s, level, pos)
	if e == nil {
		return err
	}
	return q.verdict(e, s.Await(ctx, func() bool { return !isWaiting(e.status.Load()) }))
}

// enqueue starts a wait. It returns the zero Ticket if none is needed.
func (q *queues) enqueue(ctx context.Context, bound *park.Slot, level Level, pos Position) (Ticket, error) {
	s, err := q.begin(ctx, bound, level, pos)
	if s == nil {
		return Ticket{}, err
	}
	defer s.End()
	e, err := q.join(ctx, s, level, pos)
	if e == nil {
		return Ticket{}, err
	}
	pending := park.Pending{Word: &e.status, Mask: ^uint64(0), Bits: waitStatus(s.ID(), level)}
	return Ticket{queues: q, ticket: s.Prepare(pending)}, nil
}

// begin returns the slot to wait on, or nil if the wait is already over.
func (q *queues) begin(ctx context.Context, bound *park.Slot, level Level, pos Position) (*park.Slot, error) {
	w := &q.levels[level]
	if q.watermark && w.reached(pos) {
		q.hits[q.set.Self().Index()].Add(1)
		q.set.SyncRace()
		return nil, nil
	}
	if q.state.waived.Load() {
		return nil, nil
	}
	if (q.state.closure.Load() != open || ctx.Err() != nil) && !w.reached(pos) {
		if err := cmp.Or(q.refusal(), ctx.Err()); err != nil {
			return nil, err
		}
	}
	pause.At("queue.enqueue.unreached")
	return q.set.Begin(bound)
}

// join returns the slot's entry, waiting, or nil if the wait is already over.
func (q *queues) join(ctx context.Context, s *park.Slot, level Level, pos Position) (*entry, error) {
	if err := s.CheckUnprepared(); err != nil {
		return nil, err
	}
	w, e := &q.levels[level], q.entries.At(s.Index())
	if err := q.lock.Lock(ctx, s, waiterClass); err != nil {
		return nil, err
	}
	defer q.unlock()
	// A release, a waiver or a close since the first look has not seen this waiter.
	if w.reached(pos) || q.state.waived.Load() {
		return nil, nil
	}
	if err := q.refusal(); err != nil {
		return nil, err
	}
	q.unlink(e) // the slot's last wait may have been cancelled, or its owner killed
	w.arrivals++
	e.position, e.arrival, e.level = pos, w.arrivals, uint32(level)
	e.status.Store(waitStatus(s.ID(), level))
	pause.At("queue.enqueue.published")
	w.insert(link(s.Index() + 1))
	return e, nil
}

func (q *queues) unlink(e *entry) {
	switch level := int(e.level); {
	case e.place == unlinked:
	case level < len(q.levels):
		q.levels[level].remove(e)
	default:
		q.damaged = true
	}
}

func (q *queues) unlock() {
	var wakes park.Wakes
	q.unlockWith(&wakes)
}

func (q *queues) unlockWith(wakes *park.Wakes) {
	if q.damaged {
		q.catchUp(wakes)
	}
	q.lock.Unlock(wakes)
	wakes.Flush()
}

// catchUp gives a verdict to every waiter that is due one.
func (q *queues) catchUp(wakes *park.Wakes) {
	waived, refusing := q.state.waived.Load(), q.refusal() != nil
	for i := range q.levels {
		w := &q.levels[i]
		q.release(w, Position(w.released.Load()), satisfied, wakes)
		if waived {
			q.release(w, ^Position(0), satisfied, wakes)
		} else if refusing {
			q.release(w, ^Position(0), refused, wakes)
		}
	}
	if q.damaged {
		q.damaged = false
		q.state.closure.Store(broken)
		for index := range q.set.Extent() {
			q.decide(index, q.entries.At(index), refused, wakes)
		}
	}
}

func (q *queues) release(w *waitlist, upTo Position, verdict uint64, wakes *park.Wakes) {
	for l, e := w.first(); e != nil && e.position <= upTo && !q.damaged; l, e = w.first() {
		w.remove(e)
		pause.At("queue.release.unlinked")
		q.decide(uint32(l-1), e, verdict, wakes)
	}
}

func (q *queues) decide(index uint32, e *entry, verdict uint64, wakes *park.Wakes) {
	if status := e.status.Load(); isWaiting(status) && e.status.CompareAndSwap(status, verdict) {
		wakes.Nudge(q.set, index)
	}
}

// rebuild makes the waitlists anew from the entries, leaving out the dead.
func (q *queues) rebuild() {
	for i := range q.levels {
		w := &q.levels[i]
		w.head, w.tail, w.heapLen = 0, 0, 0
	}
	for index := range q.set.Extent() {
		e := q.entries.At(index)
		e.place = unlinked
		switch status, level := e.status.Load(), int(e.level); {
		case !isWaiting(status):
		case !q.set.Owned(park.MakeID(index, uint32(status>>32))):
			e.status.CompareAndSwap(status, idle)
		case level < len(q.levels):
			pause.At("queue.rebuild.next")
			q.levels[level].insert(link(index + 1))
		default:
			q.damaged = true
		}
	}
}

// close keeps the first cause.
func (q *queues) close(cause error) {
	if q.set.Closed() || !q.state.closure.CompareAndSwap(open, uint32(q.set.Self())) {
		return
	}
	pause.At("queue.close.claimed")
	closure := uint32(closedWithCause)
	switch {
	case cause == nil:
		closure = closedPlainly
	case q.set.Shared():
		q.state.cause = relay.Encode(cause)
	default:
		q.cause = cause
	}
	q.state.closure.Store(closure)
	pause.At("queue.close.published")
	q.lock.Defer(lwlock.Routine)
}

// refusal returns why the queues take no more waiters, or nil.
func (q *queues) refusal() error {
	switch q.state.closure.Load() {
	case closedPlainly:
		return ErrClosed
	case closedWithCause:
		if q.set.Shared() {
			return fmt.Errorf("%w: %w", ErrClosed, q.state.cause.Decode())
		}
		return fmt.Errorf("%w: %w", ErrClosed, q.cause)
	case broken:
		return errDamaged
	}
	return nil
}

// checkOpen is refusal for those who advance. For them a Close counts from its
// first step, since a second Close returns without waiting for the first.
func (q *queues) checkOpen() error {
	if q.state.closure.Load() == open && !q.set.Closed() {
		return nil
	}
	return cmp.Or(q.refusal(), ErrClosed)
}

var errDamaged = errs.Broken("a position queue's links are damaged")

func (q *queues) position(level Level) Position {
	pos := Position(q.levels[level].released.Load())
	q.set.SyncRace()
	return pos
}

func (q *queues) figures(names ...string) observe.Figures {
	f := observe.Figures{Locks: []observe.Lock{q.lock.Figures(waiterClass, "waiter"), q.lock.Figures(senderClass, "sender")}}
	for i, name := range names {
		f.Levels = append(f.Levels, observe.Level{Name: name, Released: q.levels[i].released.Load()})
	}
	for index := range q.set.Extent() {
		if status := q.entries.At(index).status.Load(); isWaiting(status) {
			f.Levels[min(int(Level(status>>8)), len(names)-1)].Depth++
		}
	}
	for i := range q.hits {
		f.WatermarkHits += q.hits[i].Load()
	}
	return f
}
