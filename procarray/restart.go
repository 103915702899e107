package procarray

// A segment may outlive its service, whose log may since have gone past the array.
// Open takes no context, so the skip waits for no lock. It raises the next ID at once,
// and leaves the lower ones to a rebuild, which no later reader gets past.

import (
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
		c.skipTo(c.cfg.FirstID)
		pause.At("procarray.start.skipping")
		c.lock.Defer(lwlock.Repair)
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

func (c *core) skipTo(id ID) {
	next := &c.state.nextID
	for old := next.Load(); old < uint64(id); old = next.Load() {
		if next.CompareAndSwap(old, uint64(id)) {
			c.state.origin.Add(uint64(id) - old)
		}
	}
}
