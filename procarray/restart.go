package procarray

// A segment may outlive its service, whose log may since have gone past the array.
// Open takes no context, so the skip waits for no lock. It raises the next ID at once,
// and leaves the lower ones to a rebuild, which no later reader gets past.

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
)

// nextIDAt is where every version of the array has had its next ID, and must keep it.
const nextIDAt = 64

// upgrade carries on from the predecessor's next ID, since the embedder's regions may hold
// lower ones. Every opener does so before it takes any.
func (c *core) upgrade(predecessor []byte, done *atomic.Bool) {
	if len(predecessor) >= nextIDAt+8 {
		if next := binary.NativeEndian.Uint64(predecessor[nextIDAt:]); next > c.state.xmax.Load() && next <= maxFirstID+maxFirstID/2 {
			c.skipTo(ID(next))
		}
	}
	done.Store(true)
}

func (c *core) honourFirstID() {
	if ID(c.state.xmax.Load()) >= c.cfg.FirstID {
		return
	}
	if c.host.ScanForDeaths(); c.inUse() { // its last users may have only just died
		return
	}
	hook.At("procarray.start.unused")
	c.host.Step(func() {
		c.skipTo(c.cfg.FirstID)
		c.state.decider.Store(uint32(c.host.Session()))
	})
}

func (c *core) inUse() bool {
	for index, m := range c.members.All() {
		if generation := m.generation.Load(); generation%2 == 1 && c.host.Owned(index, generation) {
			return true
		}
	}
	return c.host.IsOpen(park.Session(c.state.decider.Load()))
}

func (c *core) skipTo(id ID) {
	next := &c.state.nextID
	for old := next.Load(); old < uint64(id); old = next.Load() {
		next.CompareAndSwap(old, uint64(id))
	}
	hook.At("procarray.start.skipping")
	c.lock.Defer(lwlock.Repair)
}
