package procarray

// A member that goes with an ID may have had its commit record flushed by a survivor, or be
// waiting for a standby. Were the ID to end then, a snapshot could see it as ended before the
// engine knew its fate. So it is in doubt, and runs on until Config.Resolve has returned.
//
// Its slot must not wait for that, so the lock's holder moves the ID to a ring. Three
// counters that only rise divide the ring, and each has one writer:
//
//	       ended           resolved            added
//	 free    |   to be ended   |    in doubt     |    free
//	    lock's holder       resolver        lock's holder
//
// One process at a time is the resolver. If it goes, another starts at the same ID.

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

type doubtState struct {
	added, resolved, ended atomic.Uint64

	resolver   atomic.Uint32 // a park.Session, or 0
	resolvable atomic.Bool   // some opener has given a Config.Resolve
	broken     atomic.Bool
	overflowed atomic.Bool // a member that is gone still has its ID, for want of room here
	resolving  observe.FirstSeen
}

type doubts struct {
	*doubtState
	ring   []atomic.Uint64  // empty in ordinary memory, where no member can go
	damage primitive.Errors // why the array is broken; written before broken
}

func (d *doubts) place(l *table.Layout) {
	if d.doubtState = table.Place[doubtState](l); l.Shared() {
		d.ring = table.PlacePerSlot[atomic.Uint64](l)
	}
	d.damage.PlaceOne(l)
}

func (d *doubts) at(n uint64) *atomic.Uint64 { return &d.ring[n%uint64(len(d.ring))] }

// since counts the IDs from a counter up to added. Damage cannot make them more than fit.
func (d *doubts) since(counter *atomic.Uint64) uint64 {
	from := counter.Load() // first, or it could have passed added
	return min(d.added.Load()-from, uint64(len(d.ring)))
}

// running yields the IDs that have not ended.
func (d *doubts) running() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for first, i := d.ended.Load(), uint64(0); i < d.since(&d.ended) && yield(ID(d.at(first+i).Load())); i++ {
		}
	}
}

// latest returns the last ID to be added, or 0 if that has ended: its place may then hold one
// that was never added.
func (d *doubts) latest() ID {
	if added := d.added.Load(); d.since(&d.ended) != 0 {
		return ID(d.at(added - 1).Load())
	}
	return 0
}

// add needs the exclusive lock, and reports false if the ring is full.
func (d *doubts) add(id ID) bool {
	if d.since(&d.ended) == uint64(len(d.ring)) {
		d.overflowed.Store(true)
		return false
	}
	d.at(d.added.Load()).Store(uint64(id))
	hook.At("procarray.resolve.stored")
	d.added.Add(1)
	return true
}

// endResolved needs the exclusive lock. An ID ends when the counter passes it.
func (c *core) endResolved() {
	d := &c.doubts
	resolved := min(d.resolved.Load()-d.ended.Load(), d.since(&d.ended))
	for range resolved {
		id := ID(d.at(d.ended.Add(1) - 1).Load())
		hook.At("procarray.resolve.ended")
		c.retire(id)
	}
	if resolved != 0 && d.overflowed.Swap(false) {
		c.evictAbandoned()
	}
}

// startResolver follows any repair, and so any addition to the ring.
func (c *core) startResolver() {
	switch {
	case !c.mustResolve():
	case c.cfg.Resolve != nil:
		c.host.Background(c.resolveAll)
	case !c.doubts.resolvable.Load():
		c.resolveAll(context.Background()) // which breaks the array
	}
}

func (c *core) mustResolve() bool {
	return c.doubts.since(&c.doubts.resolved) != 0 && !c.doubts.broken.Load() && !c.host.Closing()
}

func (c *core) resolveAll(ctx context.Context) {
	// Either this finds an ID that is added after it has resigned, or that ID's repair finds no resolver.
	for c.mustResolve() && c.becomeResolver() {
		hook.At("procarray.resolve.claimed")
		for c.mustResolve() {
			c.resolveNext(ctx)
		}
		hook.At("procarray.resolve.finished")
		c.doubts.resolver.Store(0)
	}
}

func (c *core) becomeResolver() bool {
	last := c.doubts.resolver.Load()
	return (last == 0 || !c.host.IsOpen(park.Session(last))) && c.doubts.resolver.CompareAndSwap(last, uint32(c.host.Session()))
}

func (c *core) resolveNext(ctx context.Context) {
	d := &c.doubts
	next := d.resolved.Load()
	if d.added.Load()-next > uint64(len(d.ring)) {
		next = d.added.Load() - uint64(len(d.ring)) // it is damaged, and would never get there
	}
	id := ID(d.at(next).Load())
	var resolve func() error
	if c.cfg.Resolve != nil {
		resolve = func() error { return c.cfg.Resolve(ctx, id) }
	}
	d.resolving.Note(next + 1)
	c.host.SyncRace()
	switch err := primitive.RunRepair(resolve); {
	case err == nil:
		hook.At("procarray.resolve.returned")
		c.host.SyncRace()
		d.resolved.Store(next + 1)
		hook.At("procarray.resolve.counted")
		c.lock.Defer(lwlock.Routine)
	case !c.host.Closing(): // Close may be why it failed, and then another tries
		d.damage.Put(0, d.damage.Seal(primitive.KnownErrors{}, fmt.Errorf("transaction %d: %w", id, err)))
		d.broken.Store(true)
		c.wakeWaiters()
	}
}

// refusal returns why the array takes no more calls, or nil.
func (d *doubts) refusal() error {
	if d.broken.Load() {
		return errs.Broken(d.damageText())
	}
	return nil
}

func (d *doubts) damageText() string {
	return fmt.Sprint("a member died or closed its set with a transaction open; Resolve of ", d.damage.Get(primitive.KnownErrors{}, 0))
}
