package procarray

// A segment may outlive its service, whose log may since have gone past the array.
// Open takes no context, so the skip waits for no lock. It raises the next ID and a
// floor at once, and leaves xmax to the lock's next holder, which no later reader
// gets past.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
)

func (c *core) honourFirstID() {
	if ID(c.state.xmax.Load()) >= c.cfg.FirstID {
		return
	}
	if c.host.Sweep(); c.inUse() { // its last users may have only just died
		return
	}
	pause.At("procarray.start.unused")
	c.host.Step(func() {
		raise(&c.state.nextID, c.cfg.FirstID)
		raise(&c.state.floor, c.cfg.FirstID)
		pause.At("procarray.start.skipping")
		c.lock.Defer(lwlock.Routine)
		c.state.decider.Store(uint32(c.host.Opening()))
	})
}

func (c *core) inUse() bool {
	for index, m := range c.members.All() {
		if generation := m.generation.Load(); generation%2 == 1 && c.host.Owned(index, generation) {
			return true
		}
	}
	return c.host.IsOpen(park.Opening(c.state.decider.Load()))
}

// endBelowFloor needs the exclusive lock. A lower ID is in the array by now, or its
// taker will see the floor and take another.
func (c *core) endBelowFloor() {
	if floor := c.state.floor.Load(); floor > c.state.xmax.Load() {
		c.state.completions++
		c.state.xmax.Store(floor)
	}
}

func raise(word *atomic.Uint64, to ID) {
	for old := word.Load(); old < uint64(to); old = word.Load() {
		word.CompareAndSwap(old, uint64(to))
	}
}
