package procarray

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

// A Proc runs one transaction at a time. One goroutine uses it at a time.
type Proc struct {
	core   *core
	slot   park.Hold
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
	m, generation := c.members.At(call.Index()), call.ID().Generation()
	for !m.generation.CompareAndSwap(0, generation) {
		if m.generation.Load() == generation {
			return fmt.Errorf("procarray: join: %w: the slot is a member", sema.ErrBusy)
		}
		// The slot's last member is gone, and has not been cleared away yet.
		if err := c.lock.Lock(ctx, call, exclusiveClass); err != nil {
			return err
		}
		c.evict(call.Index())
		c.lock.UnlockAndWake()
	}
	p.member, p.clears = m, c.clears.With(primitive.Slot(call))
	return nil
}

// Leave aborts any open transaction and takes p out of the array. It does not
// block. Leaving again does nothing.
func (p *Proc) Leave() {
	p.ending = false
	p.slot.Release(func() {
		if p.id == 0 {
			p.member.xmin.Store(0)
			p.member.generation.Store(0)
			return
		}
		p.member.generation.Store(left)
		p.core.lock.Defer(lwlock.Repair)
	})
}

// ID returns the open transaction's ID, assigning one if it has none.
func (p *Proc) ID(ctx context.Context) (ID, error) {
	if p.ending {
		return 0, ErrEnding
	}
	if err := p.slot.Call(func(call park.Call) error { return p.assign(ctx, call) }); err != nil {
		return 0, err
	}
	return p.id, nil
}

func (p *Proc) assign(ctx context.Context, call park.Call) error {
	if p.id != 0 {
		return nil
	}
	c, index := p.core, call.Index()
	if err := c.idLock.Lock(ctx, call, exclusiveClass); err != nil {
		return err
	}
	// The ID must be in the array before a later one is issued. Otherwise the
	// later one could end, and a snapshot would take this one for ended too.
	// A death before that only skips an ID that nobody was given.
	for {
		p.id = ID(c.state.nextID.Add(1) - 1)
		pause.At("procarray.assign.issued")
		c.ids.At(index).Store(uint64(p.id))
		c.running.At(index / 64).Or(1 << (index % 64))
		floor := ID(c.state.floor.Load())
		if p.id >= floor { // see endBelowFloor
			break
		}
		raise(&c.state.nextID, floor) // it has been, unless the floor is damaged
	}
	c.idLock.UnlockAndWake()
	return nil
}

// Commit ends the open transaction, so that every later snapshot sees it as
// ended. Call it once the engine's log says that it committed. A transaction
// with no ID takes no lock.
//
// If ctx ends while it waits, the transaction may or may not have ended. Call
// Commit again, or Leave.
func (p *Proc) Commit(ctx context.Context) error {
	return p.slot.Call(func(call park.Call) error {
		c, request := p.core, ending{p.id, call.Index()}
		switch {
		case p.id == 0:
			p.member.xmin.Store(0)
		case c.lock.TryLock(exclusiveClass):
			c.end(request)
			c.lock.UnlockAndWake()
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
