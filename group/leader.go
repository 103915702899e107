package group

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/relay"
)

// How far the leader has got, for whoever finds it dead.
const (
	collecting = iota // no taken item has run
	running
	publishing
)

func (c *core[T]) seizeLead() bool {
	ok := c.state.leader.Load() == 0 && c.state.leader.CompareAndSwap(0, uint32(c.host.Self()))
	c.host.SyncRace()
	return ok
}

// tryLead runs one batch, unless someone else has become the leader. With a
// cap the batch may not reach the caller's own entry. If it fails, it has
// withdrawn that entry.
func (c *core[T]) tryLead(ctx context.Context, call park.Call, own *entry) error {
	pause.At("group.lead.entered")
	if !c.seizeLead() {
		return nil
	}
	pause.At("group.lead.seized")
	var wakes park.Wakes
	staying := false
	defer func() {
		// A caller that failed or is unwinding will not lead again. It withdraws
		// before resigning, or the next leader could run its item.
		if !staying && c.withdraw(own) == queued {
			c.items.Forget(call.Index())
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
		if err := c.cfg.Enter(ctx, primitive.Slot(call)); err != nil {
			return err
		}
	}
	outcome, failure := panicked, errGoexit
	defer func() { c.publish(outcome, failure, wakes) }()
	if c.cfg.Exit != nil {
		defer c.cfg.Exit()
	}
	if c.collect(); len(c.members.Items) == 0 {
		return errs.Broken("a queued item is missing from its group's queue")
	}
	c.state.stage.Store(running)
	pause.At("group.lead.running")
	outcome, failure = c.run()
	c.state.stage.Store(publishing)
	return nil
}

var errGoexit = errors.New("it called runtime.Goexit")

func (c *core[T]) run() (outcome status, err error) {
	defer func() {
		if value := recover(); value != nil {
			outcome, err = panicked, panicError(value)
		}
	}()
	c.host.SyncRace()
	if err := c.cfg.Run(c.batch.Items); err != nil {
		return failed, err
	}
	return succeeded, nil
}

// panicError is called while the panicking stack is still there.
func panicError(value any) error {
	if err, ok := value.(error); ok {
		return fmt.Errorf("panic: %w\n\n%s", err, debug.Stack())
	}
	return fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
}

// publish gives the batch's result to its members. It works from the leader's
// own list, because a member that has its result may reuse its entry at once.
func (c *core[T]) publish(outcome status, failure error, wakes *park.Wakes) {
	var sealed relay.Sealed
	if failure != nil {
		sealed = c.failures.Seal(failure)
	}
	c.state.sizes.Record(uint64(len(c.members.Items)))
	c.host.SyncRace()
	c.host.Step(func() {
		for _, index := range c.members.Items {
			pause.At("group.publish.next")
			if failure != nil {
				c.failures.Put(index, sealed)
			}
			c.settle(index, outcome, wakes)
		}
	})
	c.state.stage.Store(collecting)
	c.batch.Reset()
	c.members.Reset()
}

// settle moves a taken entry to phase, or frees an abandoned one, and wakes
// whoever waits for either.
func (c *core[T]) settle(index uint32, phase status, wakes *park.Wakes) {
	e := c.entries.At(index)
	for st := e.load(); st.phase() == taken || st.phase() == abandoned; st = e.load() {
		if st.phase() == abandoned {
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
		heir := oldest.index()
		c.host.SyncRace()
		pause.At("group.resign.entered")
		c.state.leader.Store(0)
		pause.At("group.resign.vacated")
		// Members that arrived or withdrew before this saw a leader, and left
		// the succession to it. So look only now.
		if !found {
			if heir, found = c.arrivals.Next(0); !found {
				return
			}
		}
		if c.entries.At(heir).load().phase() == queued {
			wakes.Add(c.host, heir)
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

// passLead makes sure that queued members have a leader or a woken heir.
func (c *core[T]) passLead() {
	if c.seizeLead() {
		var wakes park.Wakes
		c.resign(&wakes)
		wakes.Flush()
	}
}
