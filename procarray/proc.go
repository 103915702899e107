package procarray

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/variant"
	"github.com/wakeup/wakeup/sema"
)

type holder = variant.Hold

// A Proc runs one transaction at a time. One goroutine uses it at a time.
type Proc struct {
	holder
	core   *core
	slot   *park.Slot // nil after Leave
	member *member
	clears *group.Group[ending]
	id     ID
	ending bool // a leader may clear id at any moment
}

// Join adds a member to the array. A slot can be a member only once.
func (a *Array) Join(ctx context.Context) (*Proc, error) {
	c := a.core
	s, err := c.set.Begin(a.slot)
	if err != nil {
		return nil, err
	}
	defer s.End()
	m, generation := c.members.At(s.Index()), s.ID().Generation()
	for !m.generation.CompareAndSwap(0, generation) {
		if m.generation.Load() == generation {
			return nil, fmt.Errorf("procarray: join: %w: the slot is a member", sema.ErrBusy)
		}
		// The slot's last member is gone, and has not been cleared away yet.
		if err := c.lock.Lock(ctx, s, exclusiveClass); err != nil {
			return nil, err
		}
		c.evict(s.Index())
		c.lock.UnlockAndWake()
	}
	s.Pin()
	p := &Proc{core: c, slot: s, member: m, clears: c.clears.With((*sema.Slot)(s))}
	p.holder = func(ctx context.Context, during func()) error { return c.read(ctx, s, during) }
	return p, nil
}

// Leave aborts any open transaction and takes p out of the array. It does not
// block. Leaving again does nothing.
func (p *Proc) Leave() {
	s, err := p.begin()
	p.slot, p.ending = nil, false
	if err != nil {
		return // closing the set has done it
	}
	defer s.End()
	s.Unpin()
	if p.id == 0 {
		p.member.xmin.Store(0)
		p.member.generation.Store(0)
		return
	}
	p.member.generation.Store(left)
	p.core.lock.Defer(lwlock.Repair)
}

func (p *Proc) begin() (*park.Slot, error) {
	if p.slot == nil {
		return nil, ErrClosed
	}
	return p.core.set.Begin(p.slot)
}

// ID returns the open transaction's ID, assigning one if it has none.
func (p *Proc) ID(ctx context.Context) (ID, error) {
	if p.ending {
		return 0, ErrEnding
	}
	s, err := p.begin()
	if err != nil {
		return 0, err
	}
	defer s.End()
	if p.id != 0 {
		return p.id, nil
	}
	c, index := p.core, s.Index()
	if err := c.idLock.Lock(ctx, s, exclusiveClass); err != nil {
		return 0, err
	}
	// The ID must be in the array before a later one is issued. Otherwise the
	// later one could end, and a snapshot would take this one for ended too.
	// A death before that only skips an ID that nobody was given.
	p.id = ID(c.state.nextID.Add(1) - 1)
	pause.At("procarray.assign.issued")
	c.ids.At(index).Store(uint64(p.id))
	c.running.At(index / 64).Or(1 << (index % 64))
	c.idLock.UnlockAndWake()
	return p.id, nil
}

// Commit ends the open transaction, so that every later snapshot sees it as
// ended. Call it once the engine's log says that it committed. A transaction
// with no ID takes no lock.
//
// If ctx ends while it waits, the transaction may or may not have ended. Call
// Commit again, or Leave.
func (p *Proc) Commit(ctx context.Context) error { return p.end(ctx) }

// Abort is [Proc.Commit] for a transaction that the engine has rolled back. To
// the array the two are the same.
func (p *Proc) Abort(ctx context.Context) error { return p.end(ctx) }

func (p *Proc) end(ctx context.Context) error {
	s, err := p.begin()
	if err != nil {
		return err
	}
	defer s.End()
	c, request := p.core, ending{p.id, s.Index()}
	switch {
	case p.id == 0:
		p.member.xmin.Store(0)
	case c.lock.TryLock(exclusiveClass):
		c.end(request)
		c.lock.UnlockAndWake()
	default:
		p.ending = true
		for err = p.clears.Submit(ctx, request); err != nil && errors.Is(err, group.ErrLeaderDied); {
			err = p.clears.Submit(ctx, request)
		}
		if err != nil {
			return err
		}
	}
	p.id, p.ending = 0, false
	return nil
}
