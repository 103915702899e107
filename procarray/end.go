package procarray

// The truth about a transaction is its member's id: an ID below nextID is running if
// and only if a member has it, or is between taking and recording it, or it is in doubt. xmax and the gaps
// follow from that. All here needs the exclusive lock.

import (
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
)

// An ending asks the leader to end a transaction. Naming the ID makes it
// harmless if it runs again, or after its member has gone.
type ending struct {
	primitive.Infallible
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
	hook.At("procarray.end.cleared")
	c.retire(e.ID)
}

// retire follows the end of a transaction.
func (c *core) retire(id ID) {
	c.state.completions.Count()
	var fits bool
	if xmax := ID(c.state.xmax.Load()); id < xmax {
		fits = c.gaps.remove(id, c.mostRunning())
	} else {
		fits = c.gaps.add(xmax, id, c.mostRunning())
		hook.At("procarray.end.listed")
		c.state.xmax.Store(uint64(id) + 1)
	}
	if !fits { // IDs were lost or skipped, and their repair has yet to come
		c.rebuild()
	}
	if !c.waitlist.isEmpty() {
		c.waitlist.drain(id, c.release)
	}
}

func (c *core) mostRunning() uint32 { return c.members.Len() + uint32(c.doubts.since(&c.doubts.ended)) }

func (c *core) doWork(work lwlock.Work, wakes *park.Wakes) {
	c.wakes = *wakes
	if work != lwlock.Private {
		c.endLeftOvers(work)
	}
	c.changed.Drain(c.relist)
	*wakes, c.wakes = c.wakes, park.Wakes{}
}

// endLeftOvers ends the transactions of members that have left or died, as far as it may.
func (c *core) endLeftOvers(work lwlock.Work) {
	if work&lwlock.Repair != 0 {
		c.rebuild()
		c.evictAbandoned()
	}
	c.leavers.Drain(func(index uint32) {
		if c.members.At(index).generation.Load() == left {
			c.evict(index)
		}
	})
	c.endResolved()
}

// rebuild ends every ID that was taken and that no member has recorded. Its taker may
// be dead or only slow, so the scan revokes every member's right to record one. Either
// it finds the ID, or the taker finds that it must take another.
func (c *core) rebuild() {
	xmax := ID(c.state.nextID.Load())
	hook.At("procarray.rebuild.bounded")
	running, doubted := slices.Collect(c.doubts.running()), c.doubts.latest()
	for _, m := range c.members.All() {
		if doubted != 0 && m.running() == doubted { // its eviction was cut short
			m.id.Store(0)
		}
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
	c.state.completions.Count()
	c.state.xmax.Store(uint64(xmax))
	c.gaps.clear()
	hook.At("procarray.rebuild.cleared")
	for _, id := range running {
		c.gaps.add(id, id+1, c.mostRunning()) // so many always fit
	}
	c.relistAll()
}

// evictAbandoned takes out the members that have died or left.
func (c *core) evictAbandoned() {
	defer c.announceDoubts(c.doubts.added.Load())
	for index, m := range c.members.All() {
		generation := m.generation.Load()
		if generation == 0 {
			continue
		}
		hook.At("procarray.repair.read")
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

// announceDoubts brings a resolver, which this process may lack, if IDs have been added since before.
func (c *core) announceDoubts(before uint64) {
	if c.doubts.added.Load() != before {
		c.host.RequestRepair()
	}
}

// evict needs a member that will not act again. One that has left has aborted its transaction,
// and any other's is in doubt. It reports false if there is no room for that yet.
func (c *core) evict(index uint32) bool {
	m := c.members.At(index)
	switch id := m.running(); {
	case id == 0:
	case m.generation.Load() == left:
		c.end(ending{ID: id, Index: index})
	case !c.doubts.add(id):
		return false
	default:
		hook.At("procarray.repair.doubted")
		m.id.Store(0)
	}
	m.xmin.Store(0)
	hook.At("procarray.repair.aborted")
	m.generation.Store(0)
	return true
}
