//go:build linux && pausepoints

package hostile

import (
	"context"
	"fmt"
	"testing/synctest"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

const listPoints = "pipeline.list. pipeline.submit. pipeline.idle.begun marks."

// neglect serves one client, before the play, until one more batch without it drops its lane.
func (p *piped) neglect(c, other *pipeline.Client) {
	const missed = 15
	go func() {
		p.call(forever, c, "a0")
		for i := range missed {
			p.call(forever, other, fmt.Sprintf("z%c", 'a'+i))
		}
	}()
	synctest.Wait()
	p.w.require(len(p.released) == 1+missed, "the lane is about to be dropped")
}

var listScenarios = []scenario{
	{"a lane is dropped as its client submits", listPoints, func(w *world) {
		p := localPiped(w, 2, 1)
		a, b := p.connect(), p.connect()
		w.server("leader", p.serve)
		p.neglect(a, b)
		w.party("a", p.caller(a, "a1", "a2"))
		w.party("b", p.caller(b, "b1"))
	}},
	{"a successor inherits a listed lane", listPoints, func(w *world) {
		p := localPiped(w, 1, 1)
		c := p.connect()
		w.partyUnderWay("caller", p.caller(c, "a1", "a2", "a3"))
		w.partyUnderWay("first", func() {
			w.ok(p.lead(forever, func(l *pipeline.Leader) error {
				release := p.run(must(l.Take(forever)))
				w.scheduler.pause(atStart)
				release()
				return nil
			}))
		})
		w.server("successor", p.serve)
	}},
	{"both sides poll", "waitq.poll. pipeline.submit.published pipeline.release.answered pipeline.idle.begun slot.sleep.checked", func(w *world) {
		p := newPiped(w, w.sharedSet(), smallPipeline(1, 2))
		w.server("leader", p.serveInPlace)
		w.party("caller", p.caller(p.connect(), "a1", "a2"))
	}},
}

const inPlacePoints = "pipeline.reply. pipeline.loan. pipeline.collect.completed pipeline.release.written"

var inPlaceScenarios = []scenario{
	{"replies are placed as earlier ones are collected", inPlacePoints + " pipeline.room.", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serveInPlace)
		w.party("submitter", func() { p.submitAll(c, "a1", "B1", "B2", "a2") })
		w.party("reaper", p.reaper(c, 4))
	}},
	{"replies are placed beside lent ones", inPlacePoints + " pipeline.collect.counted pipeline.room.wanted", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		w.server("leader", p.serveInPlace)
		p.submit(c, "a1")
		w.party("borrower", p.borrower(c, 1))
		w.party("caller", p.caller(c, "b1", "B2"))
	}},
	{"a reply is placed as another is lent", inPlacePoints + " pipeline.collect.counted", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		p.submit(c, "a1")
		w.server("leader", func(ctx context.Context) error {
			return p.Serve(ctx, func(batch pipeline.Batch) error {
				if len(p.released) != 0 {
					w.scheduler.pause(atStart)
				}
				p.record(batch)()
				return nil
			})
		})
		p.submit(c, "a2")
		synctest.Wait()
		w.party("borrower", p.borrower(c, 2))
	}},
	{"a watcher collects twice for a borrower", inPlacePoints + " waitq.watcher.", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		w.partyUnderWay("watcher", p.caller(c, "z1", "Z2"))
		w.partyUnderWay("borrower", p.borrower(c, 2))
		w.party("submitter", func() { p.submit(c, "a1", "a2") })
		w.server("leader", func(ctx context.Context) error { w.scheduler.pause(atStart); return p.serveInPlace(ctx) })
	}},
	{"replies wait for room beside a loan", "pipeline.loan. " + roomPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submitAll(c, "a1", "A2")
		w.partyUnderWay("on a slot", p.caller(p.onSlot(c, sema.Goroutine), "B1"))
		p.holdBatch(p.answerAll)
		w.party("borrower", p.borrower(c, 2))
	}},
	{"a borrower's client closes, and its lane is wanted", inPlacePoints + " pipeline.close. pipeline.connect.", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serveInPlace)
		p.submit(c, "a1")
		synctest.Wait()
		w.party("borrower", p.borrower(c, 1))
		w.party("closer", func() {
			w.ok(c.Close())
			if next, err := p.Connect(pipeline.ClientConfig{}); w.ok(err, pipeline.ErrTooManyClients) {
				p.call(forever, next, "B1")
				w.ok(next.Close())
			}
		})
		w.finally(func() { p.connect() }) // the lane is free
	}},
	{"a handler leaves its release to a goroutine", "pipeline.release. pipeline.reply.", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", func(ctx context.Context) error {
			return p.Serve(ctx, func(batch pipeline.Batch) error {
				p.record(batch)()
				go func() {
					w.scheduler.enrol("releaser")
					w.scheduler.pause(atStart)
					w.ok(batch.Release(nil), sema.ErrFinished)
				}()
				w.yield()
				return nil
			})
		})
		w.party("a", p.caller(c, "a1"))
		w.party("b", p.caller(c, "b1"))
	}},
	{"a lane changes hands under a placed reply", inPlacePoints + " pipeline.close. pipeline.connect.claimed", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serveInPlace)
		w.party("caller", func() { p.call(forever, c, "A1", pipeline.ErrClosed) })
		w.party("closer", func() {
			w.ok(c.Close())
			p.caller(p.connect(), "B1", "b2")()
		})
	}},
}
