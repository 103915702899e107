package group

// Each slot has an entry, and the entry's state word is the only truth about
// its item. A member takes a ticket, publishes its entry and marks its slot in
// a bitmap. Whoever finds no leader becomes one, and takes the marked entries
// in ticket order.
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
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/relay"
)

// A status is a ticket above a phase. No two submissions share one.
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
func (s status) ticket() uint64           { return uint64(s >> phaseShift) }
func (s status) into(phase status) status { return s - s.phase() + phase }

type entry struct {
	status     atomic.Uint64
	generation atomic.Uint32 // of the member's slot; written before status
}

func (e *entry) load() status { return status(e.status.Load()) }
func (e *entry) move(from, phase status) bool {
	return e.status.CompareAndSwap(uint64(from), uint64(from.into(phase)))
}

type state struct {
	tickets atomic.Uint64
	leader  atomic.Uint32 // a shm.Process, or 0
	broken  atomic.Bool
	_       [48]byte

	// The leader's alone.
	stage   atomic.Uint32
	backlog backlogState
	sizes   observe.Recorder
}

type core[T any] struct {
	set *park.Set
	cfg Config[T]

	state    *state
	arrivals park.Marks
	entries  park.Table[entry]
	items    park.Table[T] // the member's until queued; the leader's while taken or abandoned
	backlog  park.Table[arrival]
	relayed  park.Table[relay.Record] // why a batch failed, in a segment
	failures park.Table[error]        // the same, in ordinary memory

	// The leader's scratch space, kept to avoid allocation.
	arrived []arrival
	members []uint32
	batch   []T
}

func (c *core[T]) place(l *park.Layout) {
	c.state = park.Place[state](l)
	c.arrivals.Place(c.set, l)
	park.PlaceTable(l, &c.entries, 1)
	park.PlaceTable(l, &c.items, 1)
	park.PlaceTable(l, &c.backlog, 1)
	if l.Shared() {
		park.PlaceTable(l, &c.relayed, 1)
	}
}

var errLeaderBroke = errs.Broken("a leader died in the group's batch function")

func (c *core[T]) submit(ctx context.Context, s *park.Slot, item T) error {
	index := s.Index()
	e := c.entries.At(index)
	if err := c.awaitEntry(ctx, s, e); err != nil {
		return err
	}
	*c.items.At(index) = item
	if generation := s.ID().Generation(); e.generation.Load() != generation {
		e.generation.Store(generation)
	}
	c.set.SyncRace()
	e.status.Store(c.state.tickets.Add(1)<<phaseShift | uint64(queued))
	pause.At("group.submit.queued")
	c.arrivals.Add(index)
	pause.At("group.submit.marked")

	for {
		err := s.Await(ctx, func() bool {
			phase := e.load().phase()
			return phase != taken && (phase != queued || c.state.leader.Load() == 0 || c.state.broken.Load())
		})
		if err == nil && c.state.broken.Load() {
			err = errLeaderBroke
		}
		if err == nil && e.load().phase() == queued {
			if err = ctx.Err(); err == nil {
				if err := c.tryLead(ctx, s, e); err != nil {
					return err
				}
			}
		}
		if phase := e.load().phase(); err != nil || phase != queued && phase != taken {
			return c.leave(index, e, err)
		}
	}
}

// awaitEntry waits until no leader can be reading the slot's last item.
func (c *core[T]) awaitEntry(ctx context.Context, s *park.Slot, e *entry) error {
	if phase := e.load().phase(); phase == idle || phase >= succeeded {
		return nil
	}
	c.withdraw(e) // a dead owner's, if it is still queued or taken
	return s.Await(ctx, func() bool { return e.load().phase() != abandoned })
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
	pause.At("group.withdraw.read")
	switch st.phase() {
	case queued:
		if ok = e.move(st, idle); ok {
			pause.At("group.withdraw.done")
			c.passLead() // this member may have been woken to lead
		}
		return queued, ok
	case taken:
		return taken, e.move(st, abandoned)
	}
	return st.phase(), true
}

// leave ends a submission. A result that has arrived outranks cause.
func (c *core[T]) leave(index uint32, e *entry, cause error) error {
	found := c.withdraw(e)
	c.set.SyncRace()
	switch found {
	case succeeded:
		return nil
	case failed:
		return c.takeFailure(index)
	case panicked:
		return fmt.Errorf("%w: %w", ErrPanicked, c.takeFailure(index))
	case orphaned:
		if c.state.broken.Load() {
			return fmt.Errorf("%w: %w: %w", ErrOutcomeUnknown, ErrLeaderDied, errLeaderBroke)
		}
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ErrLeaderDied)
	case taken:
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
	case queued:
		c.dropItem(index)
		return cause
	}
	return errs.Broken("a group's entry changed under its member")
}

func (c *core[T]) takeFailure(index uint32) (err error) {
	if c.set.Shared() {
		return c.relayed.At(index).Decode()
	}
	err, *c.failures.At(index) = *c.failures.At(index), nil
	return err
}

// dropItem lets the collector have what an item points to. In a segment the
// item stays, since recovery may queue it again.
func (c *core[T]) dropItem(index uint32) {
	if !c.set.Shared() {
		var none T
		*c.items.At(index) = none
	}
}

func (c *core[T]) figures() observe.Figures {
	sizes := new(observe.Histogram)
	c.state.sizes.AddTo(sizes)
	return observe.Figures{GroupSizes: sizes}
}
