package procarray

// The truth about a transaction is its member's id: an ID below nextID is running if
// and only if a member has it, or is between taking and recording it. xmax and the gaps
// follow from that. All here needs the exclusive lock.

import (
	"slices"

	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/relay"
)

// An ending asks the leader to end a transaction. Naming the ID makes it
// harmless if it runs again, or after its member has gone.
type ending struct {
	relay.Infallible
	ID    ID
	Index uint32
}

func (c *core) endAll(endings []ending) error {
	for _, e := range endings {
		c.end(e)
	}
	return nil
}

// end takes effect when it clears the member's id. After a death here, the lock's next
// holder rebuilds the rest.
func (c *core) end(e ending) {
	m := c.members.At(e.Index)
	if ID(m.id.Load()) != e.ID {
		return
	}
	if m.xmin.Load() != 0 {
		m.xmin.Store(0)
	}
	m.id.Store(0)
	pause.At("procarray.end.cleared")
	c.state.completions++
	var fits bool
	if xmax := ID(c.state.xmax.Load()); e.ID < xmax {
		fits = c.gaps.remove(e.ID, c.members.Len())
	} else {
		fits = c.gaps.add(xmax, e.ID, c.members.Len())
		c.state.xmax.Store(uint64(e.ID) + 1)
	}
	if !fits { // IDs were lost or skipped, and their repair has yet to come
		c.rebuild()
	}
}

func (c *core) doWork(work lwlock.Work, _ *park.Wakes) {
	if work&lwlock.Repair != 0 {
		c.rebuild()
		c.abortAbandoned()
	}
	c.leavers.Drain(func(index uint32) {
		if c.members.At(index).generation.Load() == left {
			c.evict(index)
		}
	})
}

// rebuild ends every ID that was taken and that no member has recorded. Its taker may
// be dead or only slow, so the scan revokes every member's right to record one. Either
// it finds the ID, or the taker finds that it must take another.
func (c *core) rebuild() {
	xmax := ID(c.state.nextID.Load())
	pause.At("procarray.rebuild.bounded")
	var running []ID
	for _, m := range c.members.All() {
		if m.generation.Load() != 0 && !m.id.CompareAndSwap(0, revoked) {
			if id := m.running(); id != 0 && id < xmax {
				running = append(running, id)
			}
		}
	}
	slices.Sort(running)
	for n := len(running); n > 0 && running[n-1] == xmax-1; n-- {
		running, xmax = running[:n-1], xmax-1
	}
	c.state.completions++
	c.state.xmax.Store(uint64(xmax))
	c.gaps.clear()
	pause.At("procarray.rebuild.cleared")
	for _, id := range running {
		c.gaps.add(id, id+1, c.members.Len()) // one for each member always fits
	}
}

// abortAbandoned ends what members that died or left had open.
func (c *core) abortAbandoned() {
	for index, m := range c.members.All() {
		generation := m.generation.Load()
		if generation == 0 {
			continue
		}
		pause.At("procarray.repair.read")
		if generation != left && c.host.Owned(index, generation) {
			continue
		}
		// The member may have left in good order since it was read, and the
		// slot have a new one. Neither step takes the lock.
		if m.generation.Load() == generation {
			c.evict(index)
		}
	}
}

// evict needs a member that will not act again.
func (c *core) evict(index uint32) {
	m := c.members.At(index)
	if id := m.running(); id != 0 {
		c.end(ending{ID: id, Index: index})
	}
	m.xmin.Store(0)
	pause.At("procarray.repair.aborted")
	m.generation.Store(0)
}
