package group

// Each slot has an entry, and the entry's state word is the only truth about
// its item. A member takes a serial number, publishes its entry and marks its slot in
// a bitmap. Whoever finds no leader becomes one, and takes the marked entries
// in serial order.
//
//	idle -> queued -> taken -> succeeded, failed, panicked or orphaned
//	          |         |
//	          v         v
//	        idle    abandoned -> idle, by the leader
//
// PostgreSQL's lock-free stack lost to this. A member cannot unlink itself from
// a stack, so a cancelled one would keep its slot until a leader came by, which
// a stopped leader never does. And after a death, an entry about to be pushed
// cannot be told from one that the dead leader had detached. Here every step
// is one atomic change, and all else can be rebuilt from the entries.

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

// A status is a serial number above a phase. No two submissions share one.
type status uint64

const (
	idle status = iota
	queued
	taken
	abandoned
	succeeded // this and the later phases are final
	failed
	panicked
	orphaned

	phaseShift = 3
)

func (s status) phase() status            { return s & (1<<phaseShift - 1) }
func (s status) serial() uint64           { return uint64(s >> phaseShift) }
func (s status) settled() bool            { return s.phase() == idle || s.phase() >= succeeded }
func (s status) answered() bool           { return s.phase() >= succeeded && s.phase() != orphaned }
func (s status) into(phase status) status { return s - s.phase() + phase }

type entry struct {
	status     atomic.Uint64
	generation atomic.Uint32 // of the member's slot; written before status
	wantsItem  atomic.Bool   // the member is in Call; written before status
}

func (e *entry) load() status { return status(e.status.Load()) }
func (e *entry) move(from, phase status) bool {
	return e.status.CompareAndSwap(uint64(from), uint64(from.into(phase)))
}

type state struct {
	serials    atomic.Uint64
	leader     atomic.Uint32 // a segment.Process, or 0
	broken     atomic.Bool
	repairable atomic.Bool   // some opener has given a Config.Repair
	repairer   atomic.Uint32 // the leader, while it runs Config.Repair

	leads   observe.Counter
	leading observe.FirstSeen
	offer   atomic.Uint64 // of the vacant lead: a park.Stamp above one more than a member's slot; or 0
	passed  atomic.Uint64 // the last serial number issued when an offer was found unused
	scans   atomic.Uint32 // rises before and after a leader reads serials, and so is odd meanwhile
	_       [4]byte

	// The leader's alone.
	stage       atomic.Uint32
	backlog     backlogState
	sizes       observe.Recorder
	failedItems observe.Counter
	failures    primitive.FailureLog
}

// A member is an entry that a leader has taken, and where its items start in the batch.
type member struct{ index, start uint32 }

type core[T any] struct {
	host   park.Host
	cfg    Config[T]
	known  primitive.KnownErrors
	shared bool

	succeeded *atomic.Bool // nil unless a predecessor has left a repair owed; set once that has run

	state    *state
	arrivals table.Marks
	standbys table.Marks // see poll.go
	entries  table.Sparse[entry]
	items    table.Table[T] // the leader's while queued, taken or abandoned; else the member's
	backlog  table.List[arrival]
	failures primitive.Errors // why a member's item or batch failed; owned as its item is
	damage   primitive.Errors // why the group is broken; written before state.broken

	turn *turn // nil without Config.WaitOut

	// In a segment; see chunk.go.
	slots    uint32 // the index of the first chunk's entry
	chunks   []chunk
	watchers []atomic.Uint32 // by process: one more than the slot that its watcher last slept on
	gatherer *gatherer[T]    // nil if this handle's callers do not gather
	token    *park.Protocol  // keeps its claim among the gatherers

	_ [table.CacheLine]byte // members read the above

	// The leader's scratch space.
	lastBatch int // its size
	arrived   table.Buffer[arrival]
	members   table.Buffer[member]
	batch     table.Buffer[T]
	places    table.Buffer[uint32] // beside batch
	errs      table.Buffer[error]  // beside batch, for Config.RunEach
	wanted    table.Buffer[uint32] // the indices in batch whose members want their items back
}

func (c *core[T]) Place(l *table.Layout) {
	c.state, c.shared = table.Place[state](l), l.Shared()
	entries, places := l, l
	if c.shared {
		c.slots = l.Slots()
		chunks := chunksFor(c.slots)
		c.chunks, c.watchers = table.PlaceSlice[chunk](l, chunks), table.PlacePerProcess[atomic.Uint32](l)
		entries, places = l.WithSlots(int(c.slots+chunks)), l.WithSlots(int(c.slots+chunks*chunkItems))
	}
	c.arrivals.Place(entries)
	c.standbys.Place(l)
	c.entries.Place(l)
	c.backlog.Place(entries)
	c.damage.PlaceOne(l)
	// These come last, so that the rest can be read without knowing T.
	primitive.PlaceErrorsFor[T](&c.failures, entries)
	c.items.Place(places)
}

func (c *core[T]) Start(host park.Host) {
	c.host = host
	if c.cfg.Repair != nil {
		c.state.repairable.Store(true)
	}
	if c.cfg.WaitOut {
		c.turn = turnOf(c.state)
	}
	c.startGathering()
}

// Idle is false while a leader may yet read the item, or write its result.
func (c *core[T]) Idle(index uint32) bool { return c.entries.At(index).load().settled() }

// submit stores the item in result, unless that is nil, if a batch has answered it.
func (c *core[T]) submit(ctx context.Context, call park.Call, item, result *T) error {
	index := call.Index()
	e := c.entries.Use(index)
	if err := c.awaitEntry(ctx, call, e); err != nil {
		return errs.NeverRan(err)
	}
	*c.items.At(index) = *item
	if generation := call.ID().Generation(); e.generation.Load() != generation {
		e.generation.Store(generation)
	}
	if wants := result != nil; e.wantsItem.Load() != wants {
		e.wantsItem.Store(wants)
	}
	asQueued := c.enqueue(index, e)
	for {
		err := call.Await(ctx, func() bool {
			st := e.load()
			phase := st.phase()
			if phase == queued && st.serial() <= c.state.passed.Load() {
				c.standbys.Add(index) // before the look for a leader, which then finds it as it resigns
			}
			return phase != taken && (phase != queued || c.state.leader.Load() == 0 || c.state.broken.Load())
		})
		if err == nil && c.state.broken.Load() {
			err = c.whyBroken()
		}
		if err == nil && e.load().phase() == queued {
			if err = ctx.Err(); err == nil {
				if err := c.tryLead(ctx, call, e, asQueued, func(error) { c.withdraw(e); c.forget(index) }); err != nil {
					return errs.NeverRan(err)
				}
			}
		}
		switch phase := e.load().phase(); {
		case phase == succeeded && result == nil: // the usual case, with nothing to fetch
			c.host.SyncRace()
			return nil
		case err != nil || phase != queued && phase != taken:
			return c.leave(call, e, err, result)
		}
	}
}

// enqueue publishes an entry whose item is in place, and returns its status.
func (c *core[T]) enqueue(index uint32, e *entry) status {
	c.host.SyncRace()
	st := status(c.state.serials.Add(1))<<phaseShift | queued
	e.status.Store(uint64(st))
	hook.At("group.submit.queued")
	if !c.arrivals.Any() && c.state.leader.Load() != 0 {
		c.NoteHolds()
	}
	c.arrivals.Add(index)
	hook.At("group.submit.marked")
	return st
}

// awaitEntry waits until no leader can be reading the slot's last item.
func (c *core[T]) awaitEntry(ctx context.Context, call park.Call, e *entry) error {
	if e.load().settled() {
		return nil
	}
	c.withdraw(e) // a dead owner's, if it is still queued or taken
	return call.Await(ctx, func() bool { return e.load().phase() != abandoned })
}

// withdraw gives up an item, and returns the phase that it was found in.
func (c *core[T]) withdraw(e *entry) status {
	for {
		if found, ok := c.tryWithdraw(e, e.load()); ok {
			return found
		}
	}
}

func (c *core[T]) tryWithdraw(e *entry, st status) (found status, ok bool) {
	hook.At("group.withdraw.read")
	switch st.phase() {
	case queued:
		if ok = e.move(st, idle); ok {
			hook.At("group.withdraw.done")
			c.passLead() // this member may have been woken to lead
		}
		return queued, ok
	case taken:
		return taken, e.move(st, abandoned)
	}
	return st.phase(), true
}

// leave ends a submission. A result that has arrived outranks cause.
func (c *core[T]) leave(call park.Call, e *entry, cause error, result *T) error {
	var found status
	if c.cfg.WaitOut {
		found, cause = c.waitOut(call, e, cause)
	} else {
		found = c.withdraw(e)
	}
	c.host.SyncRace()
	index := call.Index()
	if result != nil && found.answered() {
		*result = *c.items.At(index)
		c.items.Forget(index)
	}
	return c.result(found, index, cause)
}

// result returns the error of an item that was last found in a phase.
func (c *core[T]) result(found status, index uint32, cause error) error {
	switch found {
	case succeeded:
		return nil
	case failed:
		return c.failures.Take(c.known, index)
	case panicked:
		return fmt.Errorf("%w: %w", ErrPanicked, c.failures.Take(c.known, index))
	case orphaned:
		if c.state.broken.Load() {
			return fmt.Errorf("%w: %w: %w", ErrOutcomeUnknown, ErrLeaderDied, c.whyBroken())
		}
		return errs.OutcomeUnknown(ErrLeaderDied)
	case taken:
		return errs.OutcomeUnknown(cause)
	case queued:
		c.items.Forget(index)
		return errs.NeverRan(cause)
	}
	return errs.OutcomeUnknown(errs.Broken("a group's entry changed under its member"))
}

// forget drops an item and an error that no member will come for.
func (c *core[T]) forget(index uint32) {
	c.items.Forget(index)
	c.failures.Forget(index)
}
