package group

import (
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

// recover withdraws the items of members that are gone, and replaces a dead leader.
func (c *core[T]) recover() {
	for index := range c.set.Extent() {
		for e := c.entries.At(index); ; {
			st := e.load()
			if c.set.Owned(park.MakeID(index, e.generation.Load())) {
				break
			}
			if _, ok := c.tryWithdraw(e, st); ok {
				break
			}
		}
	}
	leader := c.state.leader.Load()
	if leader != 0 && !c.set.Alive(shm.Process(leader)) && c.state.leader.CompareAndSwap(leader, uint32(c.set.Self())) {
		c.succeedTheDead()
	} else {
		c.passLead()
	}
}

func (c *core[T]) succeedTheDead() {
	c.set.SyncRace()
	var wakes park.Wakes
	stage := c.state.stage.Load()
	if stage == running && !c.state.broken.Load() && (c.cfg.Repair == nil || c.cfg.Repair() != nil) {
		c.state.broken.Store(true)
	}
	fate := orphaned
	if stage == collecting {
		fate = queued // taken, but never run
	}
	c.state.backlog = backlogState{}
	for index := range c.set.Extent() {
		pause.At("group.recover.next")
		c.settle(index, fate, &wakes)
		if c.entries.At(index).load().phase() == queued {
			c.arrivals.Add(index)
		}
	}
	c.state.stage.Store(collecting)
	if c.state.broken.Load() {
		wakes.NudgeAll(c.set)
	}
	c.resign(&wakes)
	wakes.Flush()
}
