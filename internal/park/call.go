package park

// A protocol never takes or returns a slot itself. It passes in a function, and
// the slot is its own, and the set's memory shared, for as long as that runs.
// Calls nest, and a borrowed slot goes back when its last use ends.
//
// Frames on the way to a sleep are kept few and small. With thousands of waiters,
// each cache line of stack is a miss on every wait.

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/observe"
)

// A Handle says which slot a protocol's calls are made on.
type Handle struct {
	set  *Set
	slot *Slot // nil if each call borrows one
}

// On returns a Handle whose calls are made on slot, which may be nil.
func On(h Handle, slot *Slot) Handle { return Handle{h.set, slot} }

// Refusal says why no call can be made on the handle's slot, if it has one. A primitive
// asks before it tries without a slot, so that misuse does not wait for contention to show.
func (h Handle) Refusal() error {
	switch s := h.slot; {
	case s == nil:
	case s.set != h.set:
		return ErrForeignSlot
	case s.released.Load():
		return errs.ErrClosed
	}
	return nil
}

// A Call is a function's use of a slot. It must not be kept.
type Call struct{ slot *Slot }

// SlotOf returns the slot that a call is made on.
func SlotOf(c Call) *Slot { return c.slot }

// NoWait is the context of a call that has none, and so must not wait for a slot.
// It equals no context that a user can have.
var NoWait context.Context = noWait{context.Background()}

type noWait struct{ context.Context }

// Call runs f with a slot. On a set that waits for slots, it does so under ctx, as do
// Hold, Wait and Prepare. Closing the set ends f's waits, and then waits for f.
func (h Handle) Call(ctx context.Context, f func(Call) error) error {
	s, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end()
	return f(Call{s})
}

// ID names the slot and its present ownership.
func (c Call) ID() ID { return c.slot.ID() }

// Index returns the slot's place in every table.
func (c Call) Index() uint32 { return c.slot.index() }

// Await sleeps until done reports true, ctx ends or the set is closed.
// Whoever makes done true must then add the slot to a Wakes.
func (c Call) Await(ctx context.Context, done func() bool) error {
	return c.slot.await(ctx, observe.ForService, done)
}

// AwaitUncounted is Await for an idle caller, whose giving up is no sign of trouble, or for
// one that calls Host.CountEnd itself.
func (c Call) AwaitUncounted(ctx context.Context, done func() bool) error {
	return c.slot.await(ctx, observe.Uncounted, done)
}

// AwaitThroughClose is AwaitUncounted, but goes on once the set is closed, and Close waits for
// it. It may return early, with nil, as Close begins. ctx must have a deadline.
func (c Call) AwaitThroughClose(ctx context.Context, done func() bool) error {
	s := c.slot
	s.outlasts = s.set.closed.Load()
	defer func() { s.outlasts = false }()
	if err := c.AwaitUncounted(ctx, done); s.outlasts || !s.set.closed.Load() {
		return err
	}
	return nil
}

// OnClose is for a call that makes a Hold. Unless that is released first, closing the
// set runs evict after all calls have returned and before it frees any slot. So evict
// can stop work that is done outside calls, before a peer takes it for abandoned.
func (c Call) OnClose(evict func()) { c.slot.evict = evict }

// A Hold keeps a slot between calls, for a membership. The zero Hold is released.
type Hold struct{ handle Handle }

// Hold is Call, but if f succeeds the slot is kept.
func (h Handle) Hold(ctx context.Context, f func(Call) error) (hold Hold, err error) {
	err = h.Call(ctx, func(c Call) error {
		if err := f(c); err != nil {
			return err
		}
		c.slot.uses++
		hold.handle = On(h, c.slot)
		return nil
	})
	return hold, err
}

// Released reports whether Release was called.
func (h *Hold) Released() bool { return h.handle.slot == nil }

// Call runs f on the held slot.
func (h *Hold) Call(f func(Call) error) error {
	if h.Released() {
		return errs.ErrClosed
	}
	s, err := h.handle.begin(NoWait)
	if err != nil {
		return err
	}
	defer s.end()
	return f(Call{s})
}

// Release runs last and lets the slot go. If the set is closed it runs nothing,
// since the set's closing repair does that work. Releasing again does nothing.
func (h *Hold) Release(last func()) {
	_ = h.Call(func(c Call) error {
		c.slot.uses--
		c.slot.evict = nil
		last()
		return nil
	})
	*h = Hold{}
}

func (h Handle) begin(ctx context.Context) (*Slot, error) {
	s := h.slot
	var err error
	switch {
	case s == nil:
		if s, err = h.set.backing.lend(); err != nil {
			s, err = h.set.awaitLoan(ctx, err)
		}
	case s.set != h.set:
		err = ErrForeignSlot
	case s.borrowed && s.uses == 0:
		err = errLoanEnded
	default:
		err = s.enter()
	}
	if err != nil {
		return nil, err
	}
	s.uses++
	return s, nil
}

var errLoanEnded = fmt.Errorf("%w: the slot was lent for one call, which has returned", errs.ErrClosed)

func (s *Slot) end() {
	if s.uses--; s.uses == 0 && s.borrowed {
		s.set.backing.takeBack(s)
	} else {
		s.exit()
	}
}
