package group

import (
	"context"
	"math/bits"
	"runtime"
	"slices"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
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

// tryLead runs one batch, unless someone else has become the leader, or own is no longer as it
// was queued. With a cap the batch may not reach own. If it fails, it has called withdraw.
func (c *core[T]) tryLead(ctx context.Context, call park.Call, own *entry, asQueued status, withdraw func(cause error)) error {
	hook.At("group.lead.entered")
	if !c.seizeLead() {
		return nil
	}
	c.state.leads.Count()
	hook.At("group.lead.seized")
	var wakes park.Wakes
	err := primitive.ErrGoexit
	defer func() {
		// A caller that failed or is unwinding will not lead again. It withdraws
		// before resigning, or the next leader could run its item.
		if err != nil {
			withdraw(err)
		}
		c.resign(&wakes)
		wakes.Flush()
	}()
	// The last leader may have run this item, or broken the group, since the caller looked.
	if own.load() != asQueued || c.state.broken.Load() {
		err = nil
	} else {
		err = c.lead(ctx, call, &wakes)
	}
	return err
}

func (c *core[T]) lead(ctx context.Context, call park.Call, wakes *park.Wakes) error {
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
	if c.collect(); len(c.batch.Items) == 0 {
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
	c.countBatch(failure)
	c.lastBatch = len(c.batch.Items)
	c.host.SyncRace()
	c.host.Step(func() { c.settleMembers(outcome, wakes) })
	c.state.stage.Store(collecting)
	c.batch.Reset()
	c.members.Reset()
	c.places.Reset()
	if c.cfg.RunEach != nil {
		c.errs.Reset()
	}
}

// settleMembers wakes each watcher once, after all of its chunks.
func (c *core[T]) settleMembers(outcome status, wakes *park.Wakes) {
	var watched [table.MaxProcesses / 64]uint64
	for _, m := range c.members.Items {
		hook.At("group.publish.next")
		if k := c.chunkOf(m.index); k != nil {
			if process := park.Session(k.owner.Load()).Index(); c.settle(m.index, outcome) {
				watched[process/64] |= 1 << (process % 64)
			}
			continue
		}
		phase := outcome
		if phase == succeeded && int(m.start) < len(c.errs.Items) && c.errs.Items[m.start] != nil {
			phase = failed
		}
		if c.settle(m.index, phase) {
			wakes.Add(c.host, m.index)
		}
	}
	for i := 0; c.shared && i < len(watched); i++ {
		for word := watched[i]; word != 0; word &= word - 1 {
			c.wakeWatcher(i*64+bits.TrailingZeros64(word), wakes)
		}
	}
}

// storeResults puts items and errors where their members will look. No member does
// until it is settled, so a death here shows nobody half a result. The stage is past
// collecting, so a repair never queues an item that was overwritten.
func (c *core[T]) storeResults(failure error) {
	places := c.places.Items
	for _, i := range c.wanted.Items {
		*c.items.At(places[i]) = c.batch.Items[i]
		hook.At("group.store.item")
	}
	c.wanted.Reset()
	if failure != nil {
		sealed := c.failures.Seal(c.known, failure)
		for _, m := range c.members.Items {
			c.failures.Put(m.index, sealed)
		}
		return
	}
	for i, err := range c.errs.Items {
		if err == nil {
			continue
		}
		if k := c.chunkAt(places[i]); k != nil {
			k.mixed.Store(true) // it has no room for an item's error
		} else {
			c.failures.Put(places[i], c.failures.Seal(c.known, err))
			hook.At("group.store.error")
		}
	}
}

// settle moves a taken entry to phase, or frees an abandoned one, and reports
// whether it did. The caller then wakes whoever waits for either.
func (c *core[T]) settle(index uint32, phase status) bool {
	e := c.entry(index)
	for st := e.load(); st.phase() == taken || st.phase() == abandoned; st = e.load() {
		if st.phase() == abandoned {
			c.forget(index) // first: once idle, the entry may be reused or trimmed
			phase = idle
		}
		if e.move(st, phase) {
			return true
		}
	}
	return false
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
		if c.entry(successor).load().phase() == queued {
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
