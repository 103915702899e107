package group

import (
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

// Repair withdraws the items of members that are gone, and replaces a dead leader.
func (c *core[T]) Repair() {
	for index, e := range c.allEntries {
		for {
			st := e.load()
			if c.hasMember(index, e) {
				break
			}
			if _, ok := c.tryWithdraw(e, st); ok {
				break
			}
		}
	}
	leader := c.state.leader.Load()
	if leader != 0 && !c.host.Alive(segment.Process(leader)) && c.maySucceed() &&
		c.state.leader.CompareAndSwap(leader, uint32(c.host.Self())) {
		c.succeedTheDead(leader)
	} else {
		c.passLead()
	}
}

// A predecessor is the start of the state in every version, and must stay so.
type predecessor struct {
	_                  [12]byte
	broken, repairable uint32
	_                  [table.CacheLine - 20]byte
	stage              uint32
}

// upgrade gives the group a leader that has died in a batch, if its predecessor had one. Every
// opener does so before it uses the group, and the lead is not free again until that is repaired.
func (c *core[T]) upgrade(state []byte, done *atomic.Bool) {
	const nobody = 1 // no attachment has this name
	if table.Fits[predecessor](state, 1) {
		if old := table.Overlay[predecessor](state); old.broken != 0 || old.stage == running {
			c.succeeded = done
			c.state.repairable.CompareAndSwap(false, old.repairable != 0)
			c.state.leader.CompareAndSwap(0, nobody)
			c.host.RequestRepair()
			return
		}
	}
	done.Store(true)
}

// needsRepair is for a leader that is dead.
func (c *core[T]) needsRepair() bool {
	return !c.state.broken.Load() && (c.state.stage.Load() == running || c.succeeded != nil && !c.succeeded.Load())
}

func (c *core[T]) Policy() park.RepairPolicy {
	return park.RepairPolicy{Background: true, Partial: c.cfg.Repair == nil, Runs: &c.entries.Runs, Poll: c.poll, Upgrade: c.upgrade}
}

// maySucceed leaves a dead leader to a process whose Config.Repair can work.
func (c *core[T]) maySucceed() bool {
	waitsForAnother := c.cfg.Repair == nil && c.state.repairable.Load() && c.needsRepair()
	return !waitsForAnother && !c.host.Closing()
}

func (c *core[T]) succeedTheDead(dead uint32) {
	c.host.SyncRace()
	var wakes park.Wakes
	stage := c.state.stage.Load()
	if c.needsRepair() {
		switch err := c.runRepair(); {
		case err == nil:
		case c.host.Closing():
			c.state.leader.Store(dead) // Close may be why it failed, so another is to try
			return
		default:
			c.damage.Put(0, c.damage.Seal(primitive.KnownErrors{}, err))
			c.state.broken.Store(true)
		}
	}
	if c.succeeded != nil {
		c.succeeded.Store(true)
	}
	fate := orphaned
	if stage == collecting {
		fate = queued // taken, but never run
	}
	c.state.backlog = backlogState{}
	for index, e := range c.allEntries {
		k := c.chunkOf(index)
		if k != nil && e.load().settled() {
			continue
		}
		hook.At("group.repair.next")
		if k != nil && fate == queued && e.load().phase() == taken {
			k.items.And(sealed - 1) // so that its callers can withdraw again
		}
		if c.settle(index, fate) {
			c.wake(index, &wakes)
		}
		if e.load().phase() == queued {
			c.arrivals.Add(index)
			if c.state.broken.Load() {
				c.wake(index, &wakes)
			}
		}
	}
	c.state.stage.Store(collecting)
	c.resign(&wakes)
	wakes.Flush()
}

func (c *core[T]) runRepair() error {
	c.NoteHolds()
	c.state.repairer.Store(uint32(c.host.Self()))
	defer c.state.repairer.Store(0)
	return primitive.RunRepair(c.cfg.Repair)
}

// whyBroken gives only the text of Repair's error, which is not the caller's own.
func (c *core[T]) whyBroken() error { return errs.Broken(c.damageText()) }

func (c *core[T]) damageText() string {
	return fmt.Sprint("a leader died in the group's batch function; Repair: ", c.damage.Get(primitive.KnownErrors{}, 0))
}
