package pipeline

// A request is either refused by a drain or waited for, with no lock between the two. Drain says
// that it has begun, and then sets a bit in each lane's count of submissions. A client looks for a
// drain, and then raises that count by compare-and-swap. If it looked too early, either the swap
// fails and it looks again, or Drain finds its request.

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// Drain refuses new requests in every process, with [ErrDraining], and returns once all earlier ones
// have been answered or given up. That may need a leader, so a leader's handler must not call it. It sleeps
// on a slot, as Lead does.
//
// Requests stay refused after it has returned, even with an error, until [Pipeline.Lead] or [Pipeline.Serve] is next
// called in any process. A standby that was already waiting does not end the drain by taking over.
func (p *Pipeline) Drain(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := p.view.Core
	return p.view.Call(ctx, func(call park.Call) error {
		id := uint64(call.ID())
		defer func() {
			c.drainers.Remove(call.Index())
			c.state.drain.CompareAndSwap(id, drained)
			c.recallDrainers()
		}()
		// Either whoever ends a request finds the mark and the drain, or this finds the request ended.
		c.drainers.Add(call.Index())
		return call.AwaitUncounted(ctx, func() bool {
			hook.At("pipeline.drain.marked")
			return c.tryDrain(id)
		})
	})
}

// tryDrain succeeds only if the word has named this Drain throughout, so that no Lead has let a request in.
func (c *core) tryDrain(id uint64) bool {
	for {
		var wakes park.Wakes
		c.host.Step(func() {
			if c.state.drain.Swap(id) != id { // another Drain may be stopped short of these wakes
				hook.At("pipeline.drain.swapped")
				for i := range c.lanes {
					wakeOwner(c.host, c.lanes[i].owner.Load(), &wakes) // to refuse those that wait for room
				}
			}
		})
		wakes.Flush()
		hook.At("pipeline.drain.begun")
		if !c.fenceAll() {
			return false
		}
		if c.state.drain.CompareAndSwap(id, drained) {
			return true
		}
	}
}

// The drain word is 0, or the park.ID of a Drain that is waiting, or this.
const drained = math.MaxUint64

// endDrain leaves alone one that is still waiting.
func (c *core) endDrain() {
	if drain := c.state.drain.Load(); drain != 0 && (drain == drained || !c.host.Present(drain)) {
		c.state.drain.CompareAndSwap(drain, 0)
		c.recallDrainers()
	}
}

// recallDrainers follows a change to the word, which any Drain that is still waiting must undo.
func (c *core) recallDrainers() {
	c.flush(func(wakes *park.Wakes) { c.wakeMarked(&c.drainers, wakes) })
}

// fenceAll reports whether every lane is drained.
func (c *core) fenceAll() bool {
	for i := range c.lanes {
		ln := &c.lanes[i]
		ln.submitted.fence()
		hook.At("pipeline.drain.fenced")
		if !c.isDrained(ln) {
			return false
		}
	}
	return true
}

func (c *core) isDrained(ln *lane) bool {
	finished, submitted := ln.finished.Load(), ln.submitted.Load()
	if finished == submitted || ln.broken.Load() {
		return true
	}
	isLed := func() bool { return c.host.Present(c.state.leader.Load()) || ln.former.Load() != 0 }
	if !c.host.Present(ln.owner.Load()) {
		return !isLed() // a leader may be about to take them, having found their owner present
	}
	// The notes first: a leader that missed a withdrawal has moved taken by then.
	return ln.awaited(finished, submitted) == 0 && (!isLed() || ln.taken.Load() == ln.finished.Load())
}

// wakeDrainers follows whatever may have ended a request.
func (c *core) wakeDrainers(wakes *park.Wakes) {
	if c.state.drain.Load() != 0 {
		c.wakeMarked(&c.drainers, wakes)
	}
}

// submissions counts a lane's requests.
type submissions struct{ word atomic.Uint64 }

const fenced = 1 << 63

func (s *submissions) Load() uint64 { return s.word.Load() &^ fenced }

func (s *submissions) fence() {
	if s.word.Load()&fenced == 0 {
		s.word.Or(fenced)
	}
}

var errRefused = errs.NeverRan(ErrDraining)

// publish shows the leader more requests, unless a drain has begun.
func (p *conn) publish(requests int) bool {
	p.host.SyncRace()
	hook.At("pipeline.submit.written")
	for count := &p.lane.submitted.word; p.state.drain.Load() == 0; count.Store(p.submitted) {
		hook.At("pipeline.submit.checked")
		if count.CompareAndSwap(p.submitted, p.submitted+uint64(requests)) {
			p.submitted += uint64(requests)
			hook.At("pipeline.submit.published")
			return true
		}
	}
	return false
}
