package group

// The leader's side of the queue: arrivals are sorted once, and what the cap
// leaves over waits in a backlog for later leaders. Only a leader comes here.

import (
	"math"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/waitq"
)

// An arrival is a queued member, in a form that sorts by age.
//
//	bits 25-63  its age: how many serial numbers it is before the cutoff
//	bits  0-24  its entry
type arrival uint64

const indexBits = 25

func makeArrival(age uint64, index uint32) arrival {
	return arrival(age)<<indexBits | arrival(index)
}

func (a arrival) age() uint64   { return uint64(a >> indexBits) }
func (a arrival) index() uint32 { return uint32(a) & (1<<indexBits - 1) }

type backlogState struct {
	cutoff    uint64 // the last serial number issued when the arrivals were taken
	next, end uint32
}

// queuedAs returns a's entry, and its status if it is still queued.
func (c *core[T]) queuedAs(a arrival) (*entry, status) {
	serial := c.state.backlog.cutoff - a.age()
	return c.entry(a.index()), status(serial)<<phaseShift | queued
}

// collect takes the oldest queued items into c.batch.
func (c *core[T]) collect() {
	limit := c.cfg.MaxItems
	if limit == 0 {
		limit = math.MaxInt
	}
	for backlog := &c.state.backlog; len(c.batch.Items) < limit; backlog.next++ {
		a, found := c.peekBacklog()
		if !found {
			break
		}
		c.take(a)
	}
	if len(c.batch.Items) >= limit {
		return
	}
	arrived := c.takeArrivals()
	for ; len(arrived) > 0 && len(c.batch.Items) < limit; arrived = arrived[1:] {
		c.take(arrived[0])
	}
	c.arrivedToBacklog(arrived)
}

func (c *core[T]) take(a arrival) {
	hook.At("group.collect.next")
	if e, st := c.queuedAs(a); e.move(st, taken) {
		hook.At("group.collect.taken")
		c.members.Append(member{a.index(), uint32(len(c.batch.Items))})
		if k := c.chunkOf(a.index()); k != nil {
			c.takeChunk(a.index(), k)
			return
		}
		c.host.SyncRace()
		c.takeItem(a.index(), e.wantsItem.Load())
	}
}

func (c *core[T]) takeItem(place uint32, wanted bool) {
	if wanted {
		c.wanted.Append(uint32(len(c.batch.Items)))
	}
	c.places.Append(place)
	c.batch.Append(*c.items.At(place))
	c.items.Forget(place) // in a segment it stays, since a repair may queue it again
}

// takeArrivals returns the marked members, oldest first. The backlog must be empty.
func (c *core[T]) takeArrivals() []arrival {
	cutoff := c.cutoff()
	c.state.backlog = backlogState{cutoff: cutoff}
	c.arrivals.Drain(func(index uint32) {
		switch st := c.entry(index).load(); {
		case st.phase() != queued:
		case st.serial() > cutoff:
			// It came during the scan, which may have passed an older one by.
			// Only damage makes a number that was never issued.
			if st.serial() <= c.state.serials.Load() {
				c.arrivals.Add(index)
			}
		default:
			c.arrived.Append(makeArrival(cutoff-st.serial(), index))
		}
	})
	c.arrived.Grow(len(c.arrived.Items)) // the sort's scratch space, which the buffer lets go after a crowd
	arrived := waitq.Sort(c.arrived.Items, indexBits)
	slices.Reverse(arrived)
	return arrived
}

// cutoff returns the last serial number, and closes the chunks that have one to further items.
func (c *core[T]) cutoff() uint64 {
	if len(c.chunks) == 0 {
		return c.state.serials.Load()
	}
	c.state.scans.Or(1) // a leader may have died here
	cutoff := c.state.serials.Load()
	hook.At("group.collect.cut")
	c.state.scans.Add(1)
	return cutoff
}

// arrivedToBacklog follows takeArrivals, and keeps those that were not taken.
func (c *core[T]) arrivedToBacklog(arrived []arrival) {
	copy(c.backlog.First(uint32(len(arrived))), arrived)
	c.state.backlog.end = uint32(len(arrived))
	c.arrived.Reset()
}

// peekBacklog drops withdrawn members from the front, and returns the oldest left.
func (c *core[T]) peekBacklog() (oldest arrival, found bool) {
	backlog := &c.state.backlog
	waiting := c.backlog.First(backlog.end)
	for next := backlog.next; int(next) < len(waiting); next++ {
		if e, st := c.queuedAs(waiting[next]); e.load() == st {
			backlog.next = next
			return waiting[next], true
		}
	}
	backlog.next, backlog.end = 0, 0
	c.backlog.Discard()
	return 0, false
}
