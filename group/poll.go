package group

// A leader that resigns wakes one member to lead next, and that member's process may be stopped.
// So the offer is dated. If a poll finds that it has expired and that nobody has led since, it wakes
// every other queued member. One that can run leads, and runs the stopped members' items too.
//
// Under a cap, later offers may go to stopped members as well. So each member that the poll woke
// marks itself as a standby when it runs, and every offer also goes to one of those.

import "github.com/wakeup/wakeup/internal/park"

// offerLead wakes a queued member to take the vacant lead.
func (c *core[T]) offerLead(successor uint32, wakes *park.Wakes) {
	if c.shared {
		c.state.offer.Store(uint64(park.Now())<<32 | uint64(successor+1))
	}
	c.wake(successor, wakes)
	for index, found := c.standbys.Next(0); found; index, found = c.standbys.Next(0) {
		c.standbys.Remove(index)
		if c.entries.At(index).load().phase() == queued {
			wakes.Add(c.host, index)
			return
		}
	}
}

// poll acts only on an offer, and never on sleepers alone, and does not repeat the offer's
// wake. Either would hide a lost one.
func (c *core[T]) poll() {
	c.NoteHolds()
	offer := c.state.offer.Load()
	if offer == 0 || c.state.leader.Load() != 0 || !park.Stamp(offer>>32).Expired() {
		return
	}
	var wakes park.Wakes
	c.host.BeginStep()
	c.state.passed.Store(c.state.serials.Load())
	for index, e := range c.allEntries {
		if e.load().phase() == queued && !c.sameSleeper(index, uint32(offer)-1) {
			c.wake(index, &wakes)
		}
	}
	wakes.Flush()
	c.state.offer.CompareAndSwap(offer, 0)
	c.host.EndStep()
}
