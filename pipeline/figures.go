package pipeline

// What the counters say to a reader of figures. counters.go keeps them.

import (
	"fmt"
	"math"
	"slices"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
)

func (c *core) Figures(host park.Host) (f observe.Figures) {
	leader := c.state.leader.Load()
	p := &observe.Pipeline{
		HasLeader: host.Present(leader), Terms: c.state.terms.Load(), Draining: c.state.drain.Load() != 0, Refusals: c.state.refusals.Load(),
		Retries: c.state.retries.Load(), EarlyAnswers: c.state.early.Load(), CappedBatches: c.state.capped.Load(),
	}
	c.priorities(host, func(int) { p.Standbys++ })
	f.Pipeline, f.Capacity, f.Failures = p, uint64(len(c.lanes)), c.state.failures.Figures()
	c.state.sizes.AddTo(&p.BatchSizes)
	c.state.nanos.AddTo(&p.BatchNanos)
	var held, broken uint64
	for i := range c.lanes {
		ln := &c.lanes[i]
		p.Requests += ln.submitted.Load()
		p.SpaceWaits += ln.figures.spaceWaits.Load()
		p.Timeouts += ln.figures.timeouts.Load()
		p.Cancellations += ln.figures.cancellations.Load()
		f.Failures.Items += ln.figures.failures.Load()
		oldest, next := ln.finished.Load(), ln.taken.Load() // no leader will see the rest of an absent client's
		held += min(next-oldest, uint64(c.cfg.MaxInFlight))
		if owner := ln.owner.Load(); host.Present(owner) {
			next = ln.submitted.Load()
			c.addClient(&f, ln, host.Owner(park.ID(owner).Index()), ln.awaited(oldest, next))
		}
		p.InFlight += min(next-oldest, uint64(c.cfg.MaxInFlight))
		p.RequestBytes += ln.requests.used(oldest, next)
		if ln.broken.Load() {
			broken++
		}
	}
	if p.HasLeader {
		process := host.Owner(park.ID(leader).Index())
		f.Holds = slices.Insert(f.Holds, 0, observe.Hold{Role: observe.Leader, Process: process, Count: 1, Age: c.state.leading.Age(leader)})
		if oldest := c.state.oldestOpen.Load(); oldest != observe.NoKey {
			f.Holds = append(f.Holds, observe.Hold{Role: observe.Batch, Process: process, Count: held, Age: c.state.holding.Age(oldest)})
		}
		if age := c.state.away.Age(c.awayKey()); age != 0 {
			f.Holds = append(f.Holds, observe.Hold{Role: observe.Away, Process: process, Count: c.waiting(), Age: age})
		}
	}
	if broken != 0 {
		f.Broken = fmt.Sprintf("%d of its %d places for clients were overwritten", broken, len(c.lanes))
	}
	return f
}

func (c *core) addClient(f *observe.Figures, ln *lane, process segment.Process, awaited int) {
	p, blocked, unreaped := f.Pipeline, min(ln.figures.blocked.Load(), math.MaxInt32), c.unreaped(ln)
	f.Taken++
	f.AddWaiters(process, awaited+int(blocked))
	p.Blocked += blocked
	p.Unreaped += unreaped
	p.ReplyBytes += ln.answers.used(ln.collected.Load(), ln.answered.Load())
	if key := c.fullKey(ln); key != observe.NoKey {
		f.Holds = append(f.Holds, observe.Hold{Role: observe.Full, Process: process, Count: unreaped, Age: ln.figures.full.Age(key)})
	}
}

// unreaped counts the answers in the lane, and those that its client has collected and keeps for Reap.
func (c *core) unreaped(ln *lane) uint64 {
	collected := ln.collected.Load()
	return min(ln.answered.Load()-collected+ln.figures.ready.Load(), uint64(c.cfg.MaxInFlight))
}

// fullKey stays the same while a client admits nothing, and has answers that nobody takes from it.
func (c *core) fullKey(ln *lane) uint64 {
	if n := c.unreaped(ln); n == 0 || n < uint64(c.cfg.MaxInFlight) && ln.figures.blocked.Load() == 0 {
		return observe.NoKey
	}
	return ln.submitted.Load()
}

func (c *core) waiting() (requests uint64) {
	for i := range c.lanes {
		requests += min(c.lanes[i].waiting(), uint64(c.cfg.MaxInFlight))
	}
	return requests
}

// awayKey stays the same while requests wait for a leader that has no batch and is not in Take.
func (c *core) awayKey() uint64 {
	key := c.state.leader.Load()
	if key == 0 || !c.state.requested.Load().Idle() || c.state.oldestOpen.Load() != observe.NoKey || c.waiting() == 0 {
		return observe.NoKey
	}
	for i := range c.lanes {
		key += c.lanes[i].taken.Load()
	}
	return key
}

func (c *core) NoteHolds() {
	c.state.holding.Note(c.state.oldestOpen.Load())
	c.state.away.Note(c.awayKey())
	for i := range c.lanes {
		if ln := &c.lanes[i]; ln.owner.Load() != 0 {
			ln.figures.full.Note(c.fullKey(ln))
		}
	}
}

// awaited counts the requests from oldest up to next that are neither withdrawn nor known to have their answers.
func (ln *lane) awaited(oldest, next uint64) (n int) {
	taken, answered := ln.taken.Load(), ln.answered.Load()
	retries := ln.retries.Load()
	for number := oldest; number < next && number-oldest < uint64(len(ln.notes)); number++ {
		if ln.note(number).Load() != withdrawn && (!retries || number >= taken || !ln.isAnswered(number, answered)) {
			n++
		}
	}
	return n
}
