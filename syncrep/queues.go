package syncrep

// The part that a Queue, a Watermark and a Primary share: waitlists under one lock. Most callers
// wait behind one entry for their whole process; see local.go.
//
// An entry's status is the truth about its wait. The lock's holder moves it
// from waiting to a verdict, after unlinking it. The waiter moves it from
// waiting to withdrawn, without the lock, so a context ends a wait even if the
// holder is stopped; the lock's next holder unlinks it and makes it idle.
//
// Advancing, closing and repairing never wait for the lock either. They publish
// their change and defer catchUp to the holder.

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

// An entry's status is one of these, or waitStatus.
const (
	idle = iota
	satisfied
	refused   // the queues are closed or broken
	failed    // by Fail or Reset; the high half has the epoch that it began
	withdrawn // and still linked
	waiting
)

// A request is a wait that is to have an entry.
type request struct {
	epoch   uint64
	pos     Position
	level   Level
	watcher bool // it is for a localQueue
	resumes bool // whose waiters have had one before
}

const forWatcher = 1 << 16

// waitStatus names the waiter, so that a repair can tell a dead one's entry,
// and its level and kind, so that the depths can be counted without the lock.
func waitStatus(id park.ID, r request) uint64 {
	status := uint64(id.Generation())<<32 | uint64(r.level)<<8 | waiting
	if r.watcher {
		status |= forWatcher
	}
	return status
}

func isWaiting(status uint64) bool { return uint8(status) == waiting }

const (
	waiterClass lwlock.Class = iota
	senderClass
)

type queuesState struct {
	closure atomic.Uint32
	waived  atomic.Bool // nobody need wait: a Primary has no synchronous standbys
	// epoch counts the times that every wait was ended: by Fail or Reset or, in a Primary, by
	// a waiver. A wait belongs to the one in which it decides to join.
	epoch atomic.Uint64
	// settled catches up with epoch once the waits of earlier ones may hear of their end.
	settled atomic.Uint64
}

// A row is one process's figures.
type row struct {
	depths  [levelCount]observe.Counter // of its local queues
	wanted  [levelCount]observe.Counter // the highest position in each, if it has a depth
	session atomic.Uint32               // whose those are
	_       [12]byte
}

// claim drops an earlier session's depths.
func (r *row) claim(session park.Session) {
	if r.session.Load() != uint32(session) {
		for level := range r.depths {
			r.depths[level].Set(0)
		}
		r.session.Store(uint32(session))
	}
}

type queues struct {
	names       []string // of the levels
	host        park.Host
	state       *queuesState
	lock        lwlock.Lock
	levels      []waitlist
	entries     table.Sparse[entry]
	withdrawals table.Marks // where to look for withdrawn entries
	rows        []row
	own         *row
	hits        *observe.Striped // waits that the watermark kept from the lock
	local       *localQueues
	shared      bool
	watermark   bool
	waives      bool // it is a Primary
	cause       primitive.Errors
	listed      atomic.Pointer[primitive.KnownErrors]
	failures    *failures // nil but in a Queue

	// Guarded by the lock.
	damaged bool
	dummy   entry
}

func (q *queues) Place(l *table.Layout) {
	q.state = table.Place[queuesState](l)
	q.cause.PlaceOne(l)
	q.lock.Place(l)
	q.rows, q.shared = table.PlacePerProcess[row](l), l.Shared()
	q.hits = table.Place[observe.Striped](l)
	q.entries.Place(l)
	q.withdrawals.Place(l)
	q.levels = make([]waitlist, len(q.names))
	for i := range q.levels {
		w := &q.levels[i]
		w.queues, w.waitlistState = q, table.Place[waitlistState](l)
		w.heap.Place(l)
	}
	if q.failures != nil {
		q.failures.place(l)
	}
}

func (q *queues) Start(host park.Host) { q.start(host, func(lwlock.Work) {}) }

// start has refresh run under the lock before each catchUp that was deferred.
func (q *queues) start(host park.Host, refresh func(lwlock.Work)) {
	q.host, q.own = host, &q.rows[host.Self().Index()]
	q.startLocal()
	q.lock.Start(host, func(work lwlock.Work, wakes *park.Wakes) {
		if work&lwlock.Repair != 0 {
			q.rebuild()
			q.failWaiters(wakes)
		}
		q.withdrawals.Drain(func(index uint32) { q.unlinkIfWithdrawn(q.entries.At(index)) })
		refresh(work)
		q.catchUp(wakes)
	})
}

func (q *queues) Repair() {
	if closer := q.state.closure.Load(); closer > broken && !q.host.Alive(segment.Process(closer)) {
		q.state.closure.CompareAndSwap(closer, closedPlainly)
	}
	q.lock.Repair()
}

func (q *queues) Policy() park.RepairPolicy {
	return park.RepairPolicy{Runs: &q.entries.Runs, Poll: q.poll}
}

func (q *queues) poll() {
	q.lock.Poll()
	q.NoteHolds()
}

func (q *queues) Idle(index uint32) bool {
	status := q.entries.At(index).status.Load()
	return status != withdrawn && !isWaiting(status)
}

func (q *queues) wait(ctx context.Context, h park.Handle, level Level, pos Position) error {
	if over, err := q.isOver(ctx, h, level, pos); over {
		return err
	}
	epoch := q.presentEpoch()
	if h.MayShare() {
		if !q.watermark {
			if over, err := q.isOverUnderLock(ctx, h, level, pos); over {
				return err
			}
		}
		if waited, err := q.local.levels[level].wait(ctx, q, h, epoch, pos); waited {
			return err
		}
	}
	return q.waitAlone(ctx, h, request{epoch: epoch, pos: pos, level: level})
}

func (q *queues) waitAlone(ctx context.Context, h park.Handle, r request) error {
	return h.Wait(ctx, func(call park.Call) (park.Pending, error) { return q.join(ctx, call, r) }, q.verdict)
}

// isOverUnderLock is what every waiter does without the fourth change; see standby.go.
func (q *queues) isOverUnderLock(ctx context.Context, h park.Handle, level Level, pos Position) (over bool, err error) {
	err = h.Call(ctx, func(call park.Call) error {
		if err := q.lock.Lock(ctx, call, waiterClass); err != nil {
			return err
		}
		defer q.unlock()
		over = q.levels[level].reached(pos)
		return nil
	})
	return over || err != nil, err
}

// enqueue starts a wait. It returns the zero Ticket if none is needed.
func (q *queues) enqueue(ctx context.Context, h park.Handle, level Level, pos Position) (Ticket, error) {
	over, err := q.isOver(ctx, h, level, pos)
	ticket := park.Failed(err)
	if !over {
		r := request{epoch: q.presentEpoch(), pos: pos, level: level}
		ticket, err = h.Prepare(ctx, func(call park.Call) (park.Pending, error) { return q.join(ctx, call, r) })
	}
	if ticket == (park.Ticket{}) {
		return Ticket{}, nil
	}
	return Ticket{queues: q, ticket: ticket}, err
}

// isOver reports whether a wait can end, well or badly, without a slot or the lock.
func (q *queues) isOver(ctx context.Context, h park.Handle, level Level, pos Position) (bool, error) {
	if err := h.Refusal(); err != nil {
		return true, err
	}
	w := &q.levels[level]
	if q.watermark && q.position(level) >= pos {
		q.hits.Count()
		return true, nil
	}
	if q.state.waived.Load() {
		return true, nil
	}
	if (q.state.closure.Load() != open || ctx.Err() != nil) && !w.reached(pos) {
		if err := cmp.Or(q.refusal(), ctx.Err()); err != nil {
			return true, err
		}
	}
	return false, nil
}

func (q *queues) presentEpoch() uint64 {
	hook.At("queue.enqueue.looked")
	epoch := q.state.epoch.Load()
	hook.At("queue.enqueue.unreached")
	return epoch
}

// join links the slot's entry, unless the wait is already over.
func (q *queues) join(ctx context.Context, call park.Call, r request) (park.Pending, error) {
	if err := q.lock.Lock(ctx, call, waiterClass); err != nil {
		return park.Pending{}, err
	}
	pending, err := q.link(call, r)
	q.unlock()
	return pending, err
}

func (q *queues) link(call park.Call, r request) (park.Pending, error) {
	w, e := &q.levels[r.level], q.entries.Use(call.Index())
	// A failure, a release, a waiver or a close since the first look has not seen this waiter.
	if epoch := q.state.epoch.Load(); epoch != q.state.settled.Load() {
		q.damaged = true
		return park.Pending{}, errDamaged
	} else if epoch != r.epoch {
		return park.Pending{}, q.outcome(r.epoch, r.pos)
	}
	if w.reached(r.pos) || q.state.waived.Load() {
		return park.Pending{}, nil
	}
	if err := q.refusal(); err != nil {
		return park.Pending{}, err
	}
	q.unlink(e) // the slot's last owner may have been killed
	if w.arrivals++; w.head == 0 && w.heapLen == 0 && !r.resumes {
		w.spells++
	}
	e.position, e.arrival, e.level = r.pos, w.arrivals, uint32(r.level)
	status := waitStatus(call.ID(), r)
	e.status.Store(status)
	hook.At("queue.enqueue.published")
	w.insert(link(call.Index() + 1))
	return park.Pending{Word: &e.status, Mask: ^uint64(0), Bits: status, Purpose: q.purposeOf(r.level, r.pos)}, nil
}

// purposeOf tells a commit from a follower of the log, such as a sender, which waits for whatever comes
// next. Only a caller that knows of a later position has been promised it.
func (q *queues) purposeOf(level Level, pos Position) observe.Purpose {
	if !q.waives && uint64(pos)-1 <= q.levels[level].released.Load() {
		return observe.ForNews
	}
	return observe.ForService
}

func (q *queues) unlinkIfWithdrawn(e *entry) {
	if e.status.Load() == withdrawn {
		q.unlink(e)
		e.status.Store(idle)
	}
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
	q.host.BeginStep()
	defer q.host.EndStep()
	waived, refusing := q.state.waived.Load(), q.refusal() != nil
	for i := range q.levels {
		w := &q.levels[i]
		released := w.released.Load()
		q.release(w, Position(released), satisfied, wakes)
		if w.caughtUp.Load() != released {
			w.caughtUp.Store(released)
		}
		if waived {
			q.release(w, ^Position(0), satisfied, wakes)
		} else if refusing {
			q.release(w, ^Position(0), refused, wakes)
		}
	}
	if q.damaged {
		q.damaged = false
		q.state.closure.Store(broken)
		for index, e := range q.entries.Table.All() { // its runs may be damaged too
			q.decide(index, e, refused, wakes)
		}
	}
}

func (q *queues) release(w *waitlist, upTo Position, verdict uint64, wakes *park.Wakes) {
	for l, e := w.first(); e != nil && e.position <= upTo && !q.damaged; l, e = w.first() {
		w.remove(e)
		hook.At("queue.release.unlinked")
		q.decide(uint32(l-1), e, verdict, wakes)
	}
}

func (q *queues) decide(index uint32, e *entry, verdict uint64, wakes *park.Wakes) {
	if status := e.status.Load(); isWaiting(status) && e.status.CompareAndSwap(status, verdict) {
		wakes.Add(q.host, index)
	}
}

// rebuild makes the waitlists anew from the entries, leaving out the dead.
func (q *queues) rebuild() {
	for i := range q.levels {
		w := &q.levels[i]
		w.head, w.tail, w.heapLen = 0, 0, 0
	}
	for index, e := range q.entries.All() {
		e.place = unlinked
		switch status, level := e.status.Load(), int(e.level); {
		case !isWaiting(status):
		case !q.host.Owned(index, uint32(status>>32)):
			e.status.CompareAndSwap(status, idle)
		case level < len(q.levels):
			hook.At("queue.rebuild.next")
			q.levels[level].insert(link(index + 1))
		default:
			q.damaged = true
		}
	}
}

const damage = "a position queue's links are damaged"

var errDamaged = errs.Broken(damage)

func (q *queues) position(level Level) Position {
	pos := Position(q.levels[level].released.Load())
	// A call that Close overtook may have written anything in the zeroes that replace a segment.
	if q.host.Detached() {
		return 0
	}
	q.host.SyncRace()
	return pos
}
