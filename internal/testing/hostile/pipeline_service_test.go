//go:build linux && pausepoints

package hostile

// These scenarios are of retries, drains, pins, early answers and preferred standbys.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestExploreService(t *testing.T) {
	explore(t, slices.Concat(retryScenarios, drainScenarios, pinScenarios, earlyScenarios, priorityScenarios))
}

func (p *piped) connectRetrying() *pipeline.Client {
	return must(p.Connect(pipeline.ClientConfig{Retry: true}))
}

// forfeit adds a leader that takes what is waiting before the play, and in it leaves that unanswered. Its
// requests are not recorded as run, so each may run once more.
func (p *piped) forfeit() {
	p.w.partyUnderWay("forfeiter", func() {
		p.w.ok(p.lead(forever, func(l *pipeline.Leader) error {
			must(l.Take(forever))
			p.w.scheduler.pause(atStart)
			return nil
		}))
	})
}

// heardUnknown is for a request that a leader has taken.
func (p *piped) heardUnknown(ctx context.Context, c *pipeline.Client, request string, allowed ...error) {
	reply, err := c.Call(ctx, []byte(request), nil)
	p.w.require(!errors.Is(err, pipeline.ErrNeverRan), "a request that was taken never says that it never ran")
	p.heard(request, reply, err, allowed...)
}

const retryPoints = "pipeline.retry. pipeline.finish. pipeline.resign.vacated pipeline.lead.seized pipeline.take.taken pipeline.release.finished "

var retryScenarios = []scenario{
	{"a retry races a cancellation and a newer request", retryPoints + "pipeline.withdraw.", func(w *world) {
		p := localPiped(w, 1, 4)
		c, ctx := p.connectRetrying(), w.cancelled()
		w.partyUnderWay("cancelled", func() { p.heardUnknown(ctx, c, "a1", context.Canceled) })
		w.partyUnderWay("patient", p.caller(p.onSlot(c, sema.Goroutine), "a2", "a3"))
		p.forfeit()
		w.server("standby", p.serve)
	}},
	{"a repair races the successor of a dead leader", retryPoints + "pipeline.collect.finished", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connectRetrying()
		w.partyUnderWay("caller", p.caller(c, "a1", "a2"))
		p.dieAt("pipeline.finish.next", func(l *pipeline.Leader) { must(l.Take(forever)) }, func() {})
		w.party("repairer", p.repair)
		w.server("successor", p.serveLater)
	}},
	{"a lane that awaits a retry changes hands", retryPoints + "pipeline.connect. pipeline.release.written", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connectRetrying()
		p.submit(c, "a1")
		p.dieAt("pipeline.finish.next", func(l *pipeline.Leader) { must(l.Take(forever)) }, func() {})
		w.party("adopter", func() { w.ok(c.Close()); p.caller(p.connect(), "b1", "b2")() })
		w.party("repairer", p.repair)
		w.server("successor", p.serveLater)
	}},
	{"a former leader delivers some, and its successor retries the rest", handOverPoints + " pipeline.retry.", func(w *world) {
		p := localPiped(w, 2, 4)
		c, other := p.connectRetrying(), p.connect()
		p.submit(c, "A1", "A2")
		w.partyUnderWay("former leader", func() {
			w.ok(p.lead(forever, func(l *pipeline.Leader) error {
				p.run(must(l.Take(forever)))()
				p.submit(c, "A3")
				must(l.Take(forever))
				w.scheduler.pause(atStart)
				return nil
			}))
		})
		w.server("standby", p.serve)
		w.party("reaper", func() { p.call(forever, other, "b1"); p.reaper(c, 3)() })
	}},
}

// drainer checks that all that ever runs has been released when Drain returns.
func (p *piped) drainer(name string) {
	p.w.party(name, func() {
		p.w.ok(p.Drain(forever))
		p.mu.Lock()
		defer p.mu.Unlock()
		released := len(p.released)
		p.w.finally(func() { p.w.require(len(p.ran) == released, "nothing runs after a drain") })
	})
}

const drainPoints = "pipeline.drain. slot.sleep.checked "

var drainScenarios = []scenario{
	{"a drain races a submission", drainPoints + "pipeline.submit. pipeline.release.finished", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serve)
		w.party("submitter", func() { w.ok(c.Submit(forever, 0, []byte("a1")), pipeline.ErrDraining) })
		p.drainer("drainer")
	}},
	{"a drain races a withdrawal and Take", drainPoints + "pipeline.withdraw. pipeline.take. pipeline.client.", func(w *world) {
		p := localPiped(w, 1, 2)
		c, ctx := p.connect(), w.cancelled()
		w.partyUnderWay("caller", func() { p.call(ctx, c, "a1", context.Canceled) })
		w.server("leader", p.serveLater)
		p.drainer("drainer")
	}},
	{"two drains wait for callers that give up", drainPoints + "pipeline.withdraw.noted pipeline.client.", func(w *world) {
		p := localPiped(w, 2, 1)
		c, closing, ctx := p.connect(), p.connect(), w.cancelled()
		p.submit(closing, "b1")
		w.partyUnderWay("caller", func() { p.call(ctx, c, "a1", context.Canceled) })
		w.party("closer", func() { w.ok(closing.Close()) })
		p.drainer("drainer")
		p.drainer("another")
	}},
	{"a drain waits for a leader that leaves", drainPoints + "pipeline.finish. pipeline.resign.", func(w *world) {
		p := localPiped(w, 1, 1)
		c := p.connectRetrying()
		p.submit(c, "a1")
		p.forfeit()
		w.ok(c.Close())
		p.drainer("drainer")
	}},
}

const pinPoints = "pipeline.pin. pipeline.term. pipeline.submit.published pipeline.withdraw.noted slot.sleep.checked "

// leaveInPlay adds a leader that has taken nothing.
func (p *piped) leaveInPlay() {
	p.w.partyUnderWay("leader", func() {
		p.w.ok(p.lead(forever, func(*pipeline.Leader) error { p.w.scheduler.pause(atStart); return nil }))
	})
}

var pinScenarios = []scenario{
	{"a leader leaves as a request is pinned behind a watcher", pinPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		w.server("watcher", func(ctx context.Context) error { _, err := c.Call(ctx, nil, nil); return err })
		p.leaveInPlay()
		pinned := c.Pin()
		w.party("pinned", func() { p.call(forever, pinned, "a1", pipeline.ErrLeaderGone) })
	}},
	{"a leader leaves as a request is pinned on a slot", pinPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		p.leaveInPlay()
		pinned := p.onSlot(p.connect(), sema.Goroutine).Pin()
		w.party("pinned", func() { p.call(forever, pinned, "a1", pipeline.ErrLeaderGone) })
	}},
	{"a successor races the withdrawal of a pinned request", pinPoints + "pipeline.take.taken pipeline.collect.finished", func(w *world) {
		p := localPiped(w, 1, 4)
		p.leaveInPlay()
		pinned := p.connectRetrying().Pin()
		w.partyUnderWay("pinned", func() {
			_, err := pinned.Call(forever, []byte("a1"), nil)
			w.require(errors.Is(err, pipeline.ErrNeverRan), "a request that no leader saw says so")
		})
		w.server("standby", p.serve)
		w.finally(func() { w.require(len(p.ran) == 0, "a successor sees no pinned request") })
	}},
	{"a pinned request waits behind overdue replies", "pipeline.handover. pipeline.term.ended pipeline.room.freed slot.sleep.checked", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2", "A3")
		p.leaveOverdue()
		pinned := p.onSlot(c, sema.Goroutine).Pin()
		w.partyUnderWay("pinned", func() { p.call(forever, pinned, "b1", pipeline.ErrLeaderGone) })
	}},
}

var earlyScenarios = []scenario{
	{"early answers fall overdue", roomPoints + " pipeline.release.finished", func(w *world) {
		p, heard := localPiped(w, 1, 4), make(chan struct{})
		c := p.connect()
		p.submit(c, "A1", "a2")
		w.partyUnderWay("early", func() { p.call(forever, p.onSlot(c, sema.Goroutine), "B1"); close(heard) })
		w.server("leader", func(ctx context.Context) error {
			return p.Serve(ctx, func(batch pipeline.Batch) error {
				p.record(batch)
				p.released = []string{"A1", "a2", "B1"}
				w.scheduler.pause(atStart)
				w.ok(errors.Join(batch.Reply(0, []byte(replyTo("A1"))), batch.Reply(2, []byte(replyTo("B1"))), batch.ReleaseAnswered()))
				<-heard
				return batch.Reply(1, []byte(replyTo("a2")))
			})
		})
		w.party("reaper", p.reaper(c, 2))
	}},
}

// openers returns two handles on one pipeline, of which the second is preferred.
func openers(w *world) (plain, preferred *piped) {
	cfg, set := smallPipeline(1, 1), w.sharedSet()
	plain = newPiped(w, set, cfg)
	cfg.Priority = 1
	return plain, newPiped(w, set, cfg)
}

const priorityPoints = "pipeline.standby. pipeline.lead. pipeline.resign.vacated slot.sleep.checked"

var priorityScenarios = []scenario{
	{"a preferred standby leads first, or gives up", priorityPoints, func(w *world) {
		p, preferred := openers(w)
		p.leaveInPlay()
		ctx, led := w.cancelled(), false
		w.partyUnderWay("preferred", func() {
			w.ok(preferred.Lead(ctx, func(*pipeline.Leader) error { w.require(!led, "the preferred standby is first"); return nil }), context.Canceled)
		})
		w.partyUnderWay("plain", func() { w.ok(p.Lead(forever, func(*pipeline.Leader) error { led = true; return nil })) })
	}},
	{"standbys lead in order of priority", "pipeline.standby.de pipeline.lead.", func(w *world) {
		cfg, set := smallPipeline(1, 1), w.sharedSet()
		newPiped(w, set, cfg).leaveInPlay()
		var order []int
		for _, cfg.Priority = range []int{1, 1<<32 - 1, 0} {
			p, priority := newPiped(w, set, cfg), cfg.Priority
			w.partyUnderWay(fmt.Sprint("priority ", priority), func() {
				w.ok(p.Lead(forever, func(*pipeline.Leader) error { order = append(order, priority); return nil }))
			})
		}
		w.finally(func() { w.require(slices.Equal(order, []int{1<<32 - 1, 1, 0}), "the highest leads first") })
	}},
	{"a preferred standby is stopped", priorityPoints, func(w *world) {
		p, preferred := openers(w)
		led := make(chan struct{})
		w.partyUnderWay("preferred", func() {
			w.stopAt("pipeline.lead.vacant", led)
			w.ok(preferred.Lead(forever, func(*pipeline.Leader) error { return nil }))
		})
		w.partyUnderWay("plain", func() { w.ok(p.Lead(forever, func(*pipeline.Leader) error { close(led); return nil })) })
		w.timePasses(200 * time.Millisecond)
	}},
}
