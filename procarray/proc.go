package procarray

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/sema"
)

// A Proc runs one transaction at a time. One goroutine uses it at a time.
type Proc struct {
	core   *core
	slot   park.Hold
	index  uint32
	member *member
	clears *group.Group[ending]
	id     ID
	ending bool // a leader may clear id at any moment
}

// Join adds a member to the array. A slot can be a member only once.
func (a *Array) Join(ctx context.Context) (*Proc, error) {
	p := &Proc{core: a.view.Core}
	slot, err := a.view.Hold(ctx, func(call park.Call) error { return p.join(ctx, call) })
	if err != nil {
		return nil, err
	}
	p.slot = slot
	return p, nil
}

func (p *Proc) join(ctx context.Context, call park.Call) error {
	c := p.core
	if err := c.doubts.refusal(); err != nil {
		return err
	}
	m, generation := c.members.Use(call.Index()), call.ID().Generation()
	for !m.generation.CompareAndSwap(0, generation) {
		if m.generation.Load() == generation {
			return fmt.Errorf("procarray: join: %w: the slot is a member", sema.ErrBusy)
		}
		// The slot's last member is gone, and has not been cleared away yet.
		if err := c.lock.Lock(ctx, call, exclusiveClass); err != nil {
			return err
		}
		doubted := c.doubts.added.Load()
		evicted := c.evict(call.Index())
		c.unlock()
		if c.announceDoubts(doubted); !evicted {
			return fmt.Errorf("procarray: join: %w: this one's last transaction is in doubt, beside %d others", sema.ErrNoSlots, len(c.doubts.ring))
		}
	}
	p.index, p.member, p.clears = call.Index(), m, c.clears.With(primitive.Slot(call))
	return nil
}

// Leave takes p out of the array, and ends any open transaction as Abort does. So as with
// that, the engine must know its fate by then. It does not block. Leaving again does nothing.
func (p *Proc) Leave() {
	p.ending = false
	p.slot.Release(func() {
		if p.id == 0 {
			p.member.xmin.Store(0)
			p.member.generation.Store(0)
			return
		}
		p.member.generation.Store(left)
		p.core.leavers.Add(p.index)
		p.core.lock.Defer(lwlock.Routine)
	})
}

// ID returns the open transaction's ID, assigning one if it has none. It takes no
// lock and never waits, so the context is not used.
func (p *Proc) ID(_ context.Context) (ID, error) {
	if p.ending {
		return 0, ErrEnding
	}
	if err := p.slot.Call(p.assign); err != nil {
		return 0, err
	}
	return p.id, nil
}

func (p *Proc) assign(park.Call) error {
	if err := p.core.doubts.refusal(); err != nil {
		return err
	}
	for c, m := p.core, p.member; p.id == 0; {
		if m.id.Load() != 0 {
			m.id.Store(0) // before the taking, so that a rebuild after it is noticed
		}
		id := c.state.nextID.Add(1) - 1
		hook.At("procarray.assign.issued")
		if m.id.CompareAndSwap(0, id) {
			p.id = ID(id)
		} else {
			c.lock.Defer(lwlock.Repair) // the rebuild may have read nextID too early to end this one
		}
	}
	return nil
}

// Commit ends the open transaction, so that every later snapshot sees it as
// ended. Call it once the engine's log says that it committed. A transaction
// with no ID takes no lock.
//
// If ctx ends while it waits, the transaction may or may not have ended. Call
// Commit again, or Leave.
func (p *Proc) Commit(ctx context.Context) error {
	waitq.AddressOf(p.member).Fetch(1) // or its miss would be taken under the lock
	return p.slot.Call(func(park.Call) error {
		c, request := p.core, ending{ID: p.id, Index: p.index}
		if err := c.doubts.refusal(); err != nil {
			return err
		}
		switch {
		case p.id == 0:
			p.member.xmin.Store(0)
		case c.delay == nil && c.lock.TryLockSoon(exclusiveClass):
			c.end(request)
			c.unlock()
		default:
			p.ending = true
			err := p.clears.Submit(ctx, request)
			for err != nil && errors.Is(err, group.ErrLeaderDied) {
				err = p.clears.Submit(ctx, request)
			}
			if err != nil {
				return err
			}
		}
		p.id, p.ending = 0, false
		return nil
	})
}

// Abort is [Proc.Commit] for a transaction that the engine has rolled back. To
// the array the two are the same.
func (p *Proc) Abort(ctx context.Context) error { return p.Commit(ctx) }
