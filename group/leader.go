package group

import (
	"context"
	"runtime"
	"slices"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
)

// How far the leader has got, for whoever finds it dead.
const (
	collecting = iota // no taken item has run
	running
	publishing
)

func (c *core[T]) seizeLead() bool {
	ok := c.state.leader.Load() == 0 && c.state.leader.CompareAndSwap(0, uint32(c.host.Self()))
	if ok && c.state.offer.Load() != 0 {
		c.state.offer.Store(0)
	}
	c.host.SyncRace()
	return ok
}

// tryLead runs one batch, unless someone else has become the leader. With a
// cap the batch may not reach the caller's own entry. If it fails, it has
// withdrawn that entry.
func (c *core[T]) tryLead(ctx context.Context, call park.Call, own *entry) error {
	hook.At("group.lead.entered")
	if !c.seizeLead() {
		return nil
	}
	c.state.leads.Count()
	hook.At("group.lead.seized")
	var wakes park.Wakes
	staying := false
	defer func() {
		// A caller that failed or is unwinding will not lead again. It withdraws
		// before resigning, or the next leader could run its item.
		if !staying {
			c.withdraw(own)
			c.forget(call.Index())
		}
		c.resign(&wakes)
		wakes.Flush()
	}()
	err := c.lead(ctx, call, own, &wakes)
	staying = err == nil
	return err
}

func (c *core[T]) lead(ctx context.Context, call park.Call, own *entry, wakes *park.Wakes) error {
	// The last leader may have run this item, or broken the group, since the
	// caller looked.
	if own.load().phase() != queued || c.state.broken.Load() {
		return nil
	}
	if c.cfg.Enter != nil {
		c.NoteHolds()
		if err := c.cfg.Enter(ctx, primitive.Slot(call)); err != nil {
			return err
		}
	} else if c.crowdIsComingBack() {
		runtime.Gosched()
	}
	if c.turn != nil {
		c.turn.take()
		defer c.turn.give()
	}
	outcome, failure := panicked, primitive.ErrGoexit
	defer func() { c.publish(outcome, failure, wakes) }()
	if c.cfg.Exit != nil {
		defer c.cfg.Exit()
	}
	if c.collect(); len(c.members.Items) == 0 {
		return errs.Broken("a queued item is missing from its group's queue")
	}
	if c.hasCompany() {
		c.NoteHolds()
	}
	c.state.stage.Store(running)
	hook.At("group.lead.running")
	outcome, failure = c.run()
	c.state.stage.Store(publishing)
	return nil
}

// crowdIsComingBack reports whether the last batch woke many goroutines here, of which few
// have run. A successor is woken last and so runs first, and would take a batch of next to nothing.
// In a segment the other processes fill the batch, and a yield only keeps them waiting.
func (c *core[T]) crowdIsComingBack() bool {
	const crowd = 16
	backlog := &c.state.backlog
	return !c.shared && c.lastBatch >= crowd && backlog.end == 0 && c.state.serials.Load()-backlog.cutoff < uint64(c.lastBatch)
}

func (c *core[T]) run() (outcome status, err error) {
	defer func() {
		if value := recover(); value != nil {
			outcome, err = panicked, primitive.PanicError(value)
		}
	}()
	c.host.SyncRace()
	if c.cfg.Run != nil {
		err = c.cfg.Run(c.batch.Items)
	} else {
		for range c.batch.Items {
			c.errs.Extend()
		}
		err = c.cfg.RunEach(c.batch.Items, slices.Clip(c.errs.Items))
	}
	if err != nil {
		return failed, err
	}
	return succeeded, nil
}

// publish gives the batch's result to its members. It works from the leader's
// own list, because a member that has its result may reuse its entry at once.
func (c *core[T]) publish(outcome status, failure error, wakes *park.Wakes) {
	if failure != nil || len(c.wanted.Items) != 0 || len(c.errs.Items) != 0 {
		c.storeResults(failure)
	}
	c.state.sizes.Record(uint64(len(c.members.Items)))
	c.lastBatch = len(c.members.Items)
	c.host.SyncRace()
	c.host.Step(func() {
		for i, index := range c.members.Items {
			hook.At("group.publish.next")
			phase := outcome
			if phase == succeeded && i < len(c.errs.Items) && c.errs.Items[i] != nil {
				phase = failed
			}
			c.settle(index, phase, wakes)
		}
	})
	c.state.stage.Store(collecting)
	c.batch.Reset()
	c.members.Reset()
	if c.cfg.RunEach != nil {
		c.errs.Reset()
	}
}

// storeResults puts items and errors where their members will look. No member does
// until it is settled, so a death here shows nobody half a result. The stage is past
// collecting, so a repair never queues an item that was overwritten.
func (c *core[T]) storeResults(failure error) {
	members := c.members.Items
	for _, i := range c.wanted.Items {
		*c.items.At(members[i]) = c.batch.Items[i]
		hook.At("group.store.item")
	}
	c.wanted.Reset()
	if failure != nil {
		sealed := c.failures.Seal(c.known, failure)
		for _, index := range members {
			c.failures.Put(index, sealed)
		}
		return
	}
	for i, err := range c.errs.Items {
		if err != nil {
			c.failures.Put(members[i], c.failures.Seal(c.known, err))
			hook.At("group.store.error")
		}
	}
}

// settle moves a taken entry to phase, or frees an abandoned one, and wakes
// whoever waits for either.
func (c *core[T]) settle(index uint32, phase status, wakes *park.Wakes) {
	e := c.entries.At(index)
	for st := e.load(); st.phase() == taken || st.phase() == abandoned; st = e.load() {
		if st.phase() == abandoned {
			c.forget(index) // first: once idle, the entry may be reused or trimmed
			phase = idle
		}
		if e.move(st, phase) {
			wakes.Add(c.host, index)
			return
		}
	}
}

// resign gives up the lead, and wakes a queued member to take it.
func (c *core[T]) resign(wakes *park.Wakes) {
	for {
		oldest, found := c.peekBacklog()
		successor := oldest.index()
		c.host.SyncRace()
		hook.At("group.resign.entered")
		c.state.leader.Store(0)
		hook.At("group.resign.vacated")
		// Members that arrived or withdrew before this saw a leader, and left
		// the succession to it. So look only now.
		if !found {
			if successor, found = c.arrivals.Next(0); !found {
				return
			}
		}
		if c.entries.At(successor).load().phase() == queued {
			c.offerLead(successor, wakes)
			return
		}
		if !c.seizeLead() {
			return
		}
		if _, found := c.peekBacklog(); !found {
			c.arrivedToBacklog(c.takeArrivals())
		}
	}
}

// passLead makes sure that queued members have a leader or a woken successor.
func (c *core[T]) passLead() {
	if c.seizeLead() {
		var wakes park.Wakes
		c.resign(&wakes)
		wakes.Flush()
	}
}
