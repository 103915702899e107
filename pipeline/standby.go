package pipeline

// Standbys race for a vacant lead with one compare-and-swap. One that finds a rival of a higher
// priority lets that go first. This is only a preference, so nothing else relies on it.

import (
	"context"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// precedence is how long a standby waits for a preferred one, which may be stopped.
const precedence = 200 * time.Millisecond

func (c *core) awaitLead(ctx context.Context, call park.Call) error {
	c.enlist(call)
	defer c.delist(call)
	for waitedAfter := noTerm; ; {
		var (
			last   uint64
			latest term
		)
		err := call.AwaitUncounted(ctx, func() bool {
			hook.At("pipeline.standby.marked")
			latest = term(c.state.terms.Load()) // first, so that it is no later than the vacancy
			last = c.state.leader.Load()
			return !c.host.Present(last) && ctx.Err() == nil && !c.host.Closed()
		})
		if err != nil {
			return err
		}
		hook.At("pipeline.lead.vacant")
		if latest != waitedAfter && c.isOutranked() {
			if c.giveWay(ctx, call) {
				waitedAfter = latest
			}
		} else if c.state.leader.CompareAndSwap(last, uint64(call.ID())) {
			c.host.SyncRace()
			hook.At("pipeline.lead.seized")
			return nil
		}
	}
}

// giveWay reports whether it has waited in vain.
func (c *core) giveWay(ctx context.Context, call park.Call) bool {
	ctx, cancel := context.WithTimeout(ctx, precedence)
	defer cancel()
	return call.AwaitUncounted(ctx, func() bool {
		hook.At("pipeline.standby.deferring")
		return !c.isOutranked()
	}) != nil
}

// enlist comes first: either whoever ends the lead finds the mark, or the standby finds the lead ended.
func (c *core) enlist(call park.Call) {
	c.ranks.At(call.Index()).Store(uint64(call.ID().Generation())<<32 | uint64(c.cfg.Priority))
	c.standbys.Add(call.Index())
}

func (c *core) delist(call park.Call) {
	c.standbys.Remove(call.Index())
	hook.At("pipeline.standby.delisted")
	if c.cfg.Priority != 0 {
		c.flush(c.wakeStandbys)
	}
}

func (c *core) wakeStandbys(wakes *park.Wakes) { c.wakeMarked(&c.standbys, wakes) }

// priorities yields those of the standbys that are present.
func (c *core) priorities(host park.Host, yield func(int)) {
	for index := range c.standbys.All() {
		if rank := c.ranks.At(index).Load(); host.Owned(index, uint32(rank>>32)) {
			yield(int(uint32(rank)))
		}
	}
}

func (c *core) isOutranked() (outranked bool) {
	c.priorities(c.host, func(rival int) { outranked = outranked || rival > c.cfg.Priority })
	return outranked
}
