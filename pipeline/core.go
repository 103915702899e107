package pipeline

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

type state struct {
	leader atomic.Uint64 // the park.ID of its slot, or 0
	// The leader prepares requested before it sleeps for want of requests. It sleeps on its
	// slot, so that is what a client wakes.
	requested waitq.Eventcount
	_         [table.CacheLine - 16]byte

	// These seldom change.
	run    atomic.Uint64 // random, and not 0
	drain  atomic.Uint64
	terms  atomic.Uint64 // how many have begun
	inTerm atomic.Uint64 // the leader, from when it has the latest term until it begins to leave
	_      [table.CacheLine - 32]byte

	// The rest is for Figures. The leader writes it, except that others may date a hold.
	sizes, nanos     observe.Recorder
	fronts           uint64        // how often a batch has become the oldest that is open
	oldestOpen       atomic.Uint64 // which of those it is now, or observe.NoKey
	leading, holding observe.FirstSeen

	away observe.FirstSeen // see awayKey

	failures primitive.FailureLog

	retries, early, capped atomic.Uint64
	refusals               atomic.Uint64 // the clients write this one
}

type core struct {
	host  park.Host
	cfg   Config
	known primitive.KnownErrors

	run uint64

	state              *state
	standbys, drainers table.Marks                // see wakeMarked
	ranks              table.Table[atomic.Uint64] // a standby's generation, above its priority
	arrivals           table.Marks                // of lanes
	lanes              []lane
	heap               *table.Layout // in ordinary memory, where a lane gets its fifos from its first owner
}

func newCore(cfg Config) (c *core, err error) {
	c = new(core)
	if c.cfg, err = cfg.withDefaults(); err == nil {
		c.known, err = primitive.KnowErrors(cfg.Errors)
	}
	return c, err
}

func (c *core) Place(l *table.Layout) {
	c.state = table.Place[state](l)
	c.standbys.Place(l)
	c.drainers.Place(l)
	c.ranks.Place(l)
	c.arrivals.PlaceFixed(l, c.cfg.MaxClients)
	c.lanes = make([]lane, c.cfg.MaxClients)
	for i := range c.lanes {
		c.lanes[i].index = uint32(i)
		if c.lanes[i].laneState = table.Place[laneState](l); l.Shared() {
			c.lanes[i].placeFifos(l, c.cfg)
		} else {
			c.heap = l
		}
	}
}

func (c *core) Start(host park.Host) {
	c.state.run.CompareAndSwap(0, max(rand.Uint64(), 1))
	c.host, c.run = host, c.state.run.Load()
}

func (c *core) Policy() park.RepairPolicy {
	return park.RepairPolicy{Poll: c.NoteHolds}
}

func (c *core) Idle(uint32) bool { return true }

// announce follows a submission.
func (c *core) announce(ln *lane) {
	hook.At("pipeline.submit.unlocked")
	if !ln.listed.Load() {
		c.arrivals.Add(ln.index)
	}
	if !c.state.requested.Load().Idle() {
		c.notifyLeader()
	}
}

// markIfWaiting marks an arrival for a submitter that may be stopped or dead. The leader must then be woken.
func (c *core) markIfWaiting(ln *lane) {
	if ln.submitted.Load() != ln.taken.Load() {
		c.arrivals.Add(ln.index)
	}
}

func (c *core) notifyLeader() {
	begun, needed := c.state.requested.BeginNotify()
	if !needed {
		return
	}
	hook.At("pipeline.idle.seen")
	var wakes park.Wakes
	wakeOwner(c.host, c.state.leader.Load(), &wakes)
	wakes.Flush()
	hook.At("pipeline.idle.woken")
	c.state.requested.EndNotify(begun)
	c.host.SyncRace()
}

// Repair ends what a dead leader held, and tells a live one what dead clients could not.
func (c *core) Repair() {
	var wakes park.Wakes
	for i := range c.lanes {
		c.lanes[i].freeRoom()
		c.markIfWaiting(&c.lanes[i])
		c.repairHandOver(&c.lanes[i], &wakes)
		c.lanes[i].wakePinned(c.host, &wakes)
	}
	if leader := c.state.leader.Load(); c.host.Present(leader) {
		wakeOwner(c.host, leader, &wakes)
	} else {
		if leader != 0 {
			c.finishTaken(leader, &wakes)
		}
		c.wakeStandbys(&wakes)
	}
	c.wakeMarked(&c.drainers, &wakes)
	wakes.Flush()
}

// wakeMarked leaves each mark for its owner to remove. A waker that took it could be stopped
// before its wake, and then every later one would pass that sleeper by.
func (c *core) wakeMarked(marks *table.Marks, wakes *park.Wakes) {
	for index := range marks.All() {
		wakes.Add(c.host, index)
	}
}

// flush pays the wakes that add makes due.
func (c *core) flush(add func(*park.Wakes)) {
	var wakes park.Wakes
	add(&wakes)
	wakes.Flush()
}

// finishTaken ends every request that has been taken, while leader holds none and takes
// none. It leaves off if that has a successor, which does the same before all else. It passes
// over a lane that a former leader still has, and one whose requests are to be retried.
func (c *core) finishTaken(leader uint64, wakes *park.Wakes) {
	for i := range c.lanes {
		ln := &c.lanes[i]
		hook.At("pipeline.finish.next")
		taken, retries := ln.taken.Load(), ln.retries.Load()
		if c.state.leader.Load() != leader {
			return
		}
		hook.At("pipeline.finish.read")
		if ln.former.Load() == 0 && !retries {
			ln.finish(c.host, taken, wakes)
		}
	}
}

// wakeDeliverer wakes whoever may have answers that wait for room in a lane. A leader marks
// the lane before it resigns, so one of the two reads finds it.
func (c *core) wakeDeliverer(ln *lane, wakes *park.Wakes) {
	wakeOwner(c.host, c.state.leader.Load(), wakes)
	wakeOwner(c.host, ln.former.Load(), wakes)
}
