package group

// The leader's side of the queue: arrivals are sorted once, and what the cap
// leaves over waits in a backlog for later leaders. Only a leader comes here.

import (
	"math"
	"slices"

	"github.com/wakeup/wakeup/internal/pause"
)

// An arrival is 40 bits of a ticket, counted back from the cutoff so that they
// sort oldest first, above a slot index.
type arrival uint64

const indexBits = 24

type backlogState struct {
	cutoff    uint64 // the last ticket issued when the arrivals were taken
	next, end uint32
}

func (a arrival) index() uint32 { return uint32(a) & (1<<indexBits - 1) }

// queuedAs returns a's entry, and its status if it is still queued.
func (c *core[T]) queuedAs(a arrival) (*entry, status) {
	ticket := c.state.backlog.cutoff + 1 + uint64(int64(a)>>indexBits)
	return c.entries.At(a.index()), status(ticket)<<phaseShift | queued
}

// collect takes the oldest queued items into c.batch.
func (c *core[T]) collect() {
	limit := c.cfg.MaxItems
	if limit == 0 {
		limit = math.MaxInt
	}
	for backlog := &c.state.backlog; len(c.members) < limit; backlog.next++ {
		if _, found := c.peekBacklog(); !found {
			break
		}
		c.take(*c.backlog.At(backlog.next))
	}
	if len(c.members) == limit {
		return
	}
	arrived := c.takeArrivals()
	for ; len(arrived) > 0 && len(c.members) < limit; arrived = arrived[1:] {
		c.take(arrived[0])
	}
	c.arrivedToBacklog(arrived)
}

func (c *core[T]) take(a arrival) {
	pause.At("group.collect.next")
	if e, st := c.queuedAs(a); e.move(st, taken) {
		pause.At("group.collect.taken")
		c.set.SyncRace()
		c.members = append(c.members, a.index())
		c.batch = append(c.batch, *c.items.At(a.index()))
		c.dropItem(a.index())
	}
}

// takeArrivals returns the marked members, oldest first. The backlog must be empty.
func (c *core[T]) takeArrivals() []arrival {
	cutoff := c.state.tickets.Load()
	c.state.backlog = backlogState{cutoff: cutoff}
	c.arrived = c.arrived[:0]
	c.arrivals.Drain(func(index uint32) {
		switch st := c.entries.At(index).load(); {
		case st.phase() != queued:
		case st.ticket() > cutoff:
			// It came during the scan, which may have passed an older one by.
			// Only damage makes a ticket that was never issued.
			if st.ticket() <= c.state.tickets.Load() {
				c.arrivals.Add(index)
			}
		default:
			c.arrived = append(c.arrived, arrival(st.ticket()-cutoff-1)<<indexBits|arrival(index))
		}
	})
	slices.Sort(c.arrived)
	return c.arrived
}

func (c *core[T]) arrivedToBacklog(arrived []arrival) {
	for i, a := range arrived {
		*c.backlog.At(uint32(i)) = a
	}
	c.state.backlog.end = uint32(len(arrived))
}

// peekBacklog drops withdrawn members from the front, and returns the oldest left.
func (c *core[T]) peekBacklog() (index uint32, found bool) {
	for backlog := &c.state.backlog; backlog.next < backlog.end; backlog.next++ {
		next := backlog.next
		if !c.set.Has(next) {
			break
		}
		a := *c.backlog.At(next)
		if !c.set.Has(a.index()) {
			continue
		}
		if e, st := c.queuedAs(a); e.load() == st {
			return a.index(), true
		}
	}
	return 0, false
}
