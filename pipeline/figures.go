package pipeline

import (
	"fmt"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
)

func (c *core) Figures(host park.Host) (f observe.Figures) {
	leader := c.state.leader.Load()
	p := &observe.Pipeline{
		HasLeader: host.Present(leader), Terms: c.state.terms.Load(), Draining: c.state.drain.Load() != 0, Refusals: c.state.refusals.Load(),
		Retries: c.state.retries.Load(), EarlyAnswers: c.state.early.Load(), CappedBatches: c.state.capped.Load(),
	}
	c.priorities(host, func(int) { p.Standbys++ })
	f.Pipeline, f.Capacity = p, uint64(len(c.lanes))
	c.state.sizes.AddTo(&p.BatchSizes)
	var held, broken uint64
	for i := range c.lanes {
		ln := &c.lanes[i]
		p.SpaceWaits += ln.spaceWaits.Load()
		p.Timeouts += ln.timeouts.Load()
		oldest, next := ln.finished.Load(), ln.taken.Load() // no leader will see the rest of an absent client's
		held += min(next-oldest, uint64(c.cfg.MaxInFlight))
		if owner := ln.owner.Load(); host.Present(owner) {
			f.Taken++
			next = ln.submitted.Load()
			p.ReplyBytes += ln.answers.used(ln.collected.Load(), ln.answered.Load())
			f.AddWaiters(host.Owner(park.ID(owner).Index()), ln.awaited(oldest, next))
		}
		p.InFlight += min(next-oldest, uint64(c.cfg.MaxInFlight))
		p.RequestBytes += ln.requests.used(oldest, next)
		if ln.broken.Load() {
			broken++
		}
	}
	if p.HasLeader {
		process := host.Owner(park.ID(leader).Index())
		f.Holds = []observe.Hold{{Role: observe.Leader, Process: process, Count: 1, Age: c.state.leading.Age(leader)}}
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

func (l *Leader) addOpen(b *batch) {
	if l.core.state.sizes.Record(uint64(b.len)); b.capped {
		l.core.state.capped.Add(1)
	}
	if l.open.PushBack(b, &b.link); l.open.Front() == b {
		l.noteOldestOpen()
	}
}

func (l *Leader) removeOpen(b *batch) {
	wasOldest := l.open.Front() == b
	if l.open.Remove(&b.link); wasOldest {
		l.noteOldestOpen()
	}
}

func (l *Leader) noteOldestOpen() {
	state, key := l.core.state, uint64(observe.NoKey)
	if !l.open.Empty() {
		state.fronts++
		key = state.fronts
	}
	state.oldestOpen.Store(key)
}
