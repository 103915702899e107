//go:build linux && pausepoints

package hostile

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestExplorePipeline(t *testing.T) {
	explore(t, slices.Concat(idleScenarios, callerScenarios, withdrawalScenarios, overdueScenarios, successionScenarios, handOverScenarios,
		listScenarios, inPlaceScenarios))
}

func localPiped(w *world, clients, inFlight int) *piped {
	return newPiped(w, w.localSet(), smallPipeline(clients, inFlight))
}

const (
	sleepPoints   = " slot.sleep.checked slot.sleep.rechecked slot.wake.entered"
	idlePoints    = "pipeline.idle. pipeline.submit. pipeline.take.read" + sleepPoints
	collectPoints = "pipeline.collect. pipeline.release. waitq. pipeline.client. slot.sleep.checked"
	takePoints    = "pipeline.take. pipeline.withdraw. pipeline.submit.published pipeline.release.answered waitq.watcher. pipeline.close."
	roomPoints    = "pipeline.room. pipeline.release.written pipeline.collect.completed pipeline.sender. slot.sleep.checked"
)

var idleScenarios = []scenario{
	{"the leader sleeps as two clients submit", idlePoints, func(w *world) {
		p := localPiped(w, 2, 2)
		a, b := p.connect(), p.connect()
		w.server("leader", p.serve)
		w.party("a", func() { p.submit(a, "a1", "a2") })
		w.party("b", func() { p.submit(b, "b1") })
		w.finally(func() { w.require(len(p.released) == 3, "every request is answered") })
	}},
	{"a submitter that was served notifies late", "pipeline.submit.unlocked pipeline.idle.begun slot.sleep.checked", func(w *world) {
		p := localPiped(w, 2, 1)
		a, b := p.connect(), p.connect()
		w.server("leader", p.serveLater)
		w.party("a", func() { p.submit(a, "a1") })
		w.party("b", func() { p.submit(b, "b1") })
		w.finally(func() { w.require(len(p.released) == 2, "every request is answered") })
	}},
	{"a submitter stops before its wake", idlePoints, func(w *world) {
		p, answered := localPiped(w, 2, 1), make(chan struct{})
		a, b := p.connect(), p.connect()
		w.server("leader", p.serve)
		w.party("stopped", func() { w.stopAt("slot.wake.entered", answered); p.submit(a, "a1") })
		w.party("caller", func() { p.call(forever, b, "b1"); close(answered) })
	}},
}

var callerScenarios = []scenario{
	{"the watcher leaves a successor", collectPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		w.partyUnderWay("watcher", p.caller(c, "a1"))
		p.holdBatch(p.answerAll)
		w.partyUnderWay("successor", p.caller(c, "b1"))
		w.party("newcomer", p.caller(c, "c1"))
	}},
	{"two callers cancel with no leader", "waitq. pipeline.client." + sleepPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c, ctx := p.connect(), w.cancelled()
		for _, request := range []string{"a1", "b1"} {
			w.party(request, func() { p.call(ctx, c, request, context.Canceled) })
		}
	}},
	{"the watcher cancels, and its successor's client closes", "waitq.", func(w *world) {
		p := localPiped(w, 1, 4)
		c, ctx := p.connect(), w.cancelled()
		w.partyUnderWay("watcher", func() { p.call(ctx, c, "a1", context.Canceled, pipeline.ErrClosed) })
		w.party("successor", func() { p.call(forever, c, "b1", pipeline.ErrClosed) })
		w.party("closer", func() { w.ok(c.Close()) })
	}},
	{"callers on their own slots", collectPoints + " slot.wake.entered", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.partyUnderWay("thread", p.caller(p.onSlot(c, sema.Thread), "a1"))
		p.holdBatch(p.answerAll)
		w.party("goroutine", p.caller(p.onSlot(c, sema.Goroutine), "b1"))
	}},
	{"a watcher collects for a caller on its own slot", "pipeline.collect. pipeline.release.answered slot.sleep.checked", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serve)
		w.party("watcher", p.caller(c, "a1"))
		w.party("on a slot", p.caller(p.onSlot(c, sema.Goroutine), "b1"))
	}},
	{"blocked callers, of whom the first cancels", "waitq. pipeline.withdraw. pipeline.release.finished pipeline.client.", func(w *world) {
		p := localPiped(w, 1, 1)
		c, ctx := p.connect(), w.cancelled()
		w.partyUnderWay("admitted", p.caller(p.onSlot(c, sema.Goroutine), "a1"))
		w.partyUnderWay("cancelled", func() { p.call(ctx, c, "a2", context.Canceled) })
		w.partyUnderWay("patient", p.caller(p.onSlot(c, sema.Thread), "a3"))
		p.holdBatch(p.answerAll)
	}},
	{"TrySubmit joins the blocked callers", "waitq. pipeline.client. pipeline.release.finished", func(w *world) {
		p := localPiped(w, 1, 1)
		c := p.connect()
		for _, request := range []string{"a1", "b1", "c1"} {
			w.partyUnderWay(request, p.caller(c, request))
		}
		w.partyUnderWay("reaper", func() {
			for !w.ok(c.TrySubmit(tagOf("d1"), []byte("d1")), pipeline.ErrFull) {
				w.require(len(must(c.Reap(forever))) == 0, "nothing completes that was refused")
			}
			p.reaper(c, 1)()
		})
		p.holdBatch(p.answerAll)
	}},
	{"Submit waits for Reap", collectPoints + " pipeline.submit.", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serve)
		w.party("submitter", func() { p.submit(c, "a1", "a2", "a3") })
		w.party("reaper", p.reaper(c, 3))
	}},
	{"two batches are released in either order", "pipeline.release. pipeline.collect. pipeline.submit.written", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.partyUnderWay("first", p.caller(c, "a1"))
		w.server("leader", func(ctx context.Context) error {
			return p.lead(ctx, func(l *pipeline.Leader) error {
				older := p.run(must(l.Take(ctx)))
				go func() { w.scheduler.enrol("older batch"); w.scheduler.pause(atStart); older() }()
				return p.answerAll(ctx, l)
			})
		})
		w.party("second", p.caller(c, "b1", "b2"))
	}},
}

var withdrawalScenarios = []scenario{
	{"a cancellation races Take", takePoints, func(w *world) {
		p := localPiped(w, 1, 1)
		c, ctx := p.connect(), w.cancelled()
		w.server("leader", p.serve)
		w.party("caller", func() {
			p.call(ctx, c, "a1", context.Canceled)
			p.call(forever, c, "a2")
		})
	}},
	{"a timeout races Take", takePoints, func(w *world) {
		p := localPiped(w, 1, 1)
		c := must(p.Connect(pipeline.ClientConfig{Timeout: time.Second}))
		w.partyUnderWay("on a slot", func() { p.call(forever, p.onSlot(c, sema.Thread), "a1", pipeline.ErrTimeout) })
		w.partyUnderWay("blocked", func() { p.call(forever, c, "a2", pipeline.ErrTimeout) })
		w.server("leader", func(ctx context.Context) error {
			w.scheduler.pause(atStart)
			return p.lead(ctx, func(l *pipeline.Leader) error {
				batch, err := l.Take(ctx)
				if err != nil {
					return err
				}
				release := p.run(batch)
				<-ctx.Done() // so only the timeout can end the calls
				release()
				return nil
			})
		})
		w.timePasses(time.Second)
	}},
	{"Close races Take, and the lane is adopted", takePoints + " pipeline.connect.", func(w *world) {
		p := localPiped(w, 1, 2)
		c := p.connect()
		w.server("leader", p.serve)
		w.party("caller", func() { p.call(forever, c, "a1", pipeline.ErrClosed) })
		w.party("closer", func() {
			w.ok(c.Close())
			p.caller(p.connect(), "b1", "b2")()
		})
	}},
	{"a set closes while the leader holds its requests", "pipeline.submit.written pipeline.connect.claimed", func(w *world) {
		cfg, closing := smallPipeline(1, 2), w.sharedSet()
		p := newPiped(w, w.sharedSet(), cfg)
		c := must(must(pipeline.Open(closing, "pipeline", cfg)).Connect(pipeline.ClientConfig{}))
		p.submit(c, "a1")
		p.holdBatch(p.answerAll)
		w.party("caller", func() { p.call(forever, c, "a2", pipeline.ErrClosed) })
		w.party("closer", func() {
			w.ok(closing.Close())
			p.caller(p.connect(), "b1")()
		})
	}},
}

// idle is a leader that has other things to do than Take.
func idle(ctx context.Context, _ *pipeline.Leader) error { <-ctx.Done(); return ctx.Err() }

var overdueScenarios = []scenario{
	{"Take delivers overdue replies", roomPoints + " pipeline.idle.begun", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2", "A3")
		p.holdBatch(p.answerAll)
		w.party("reaper", p.reaper(c, 3))
	}},
	{"the sender leaves as more falls overdue", roomPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2")
		w.server("leader", func(ctx context.Context) error {
			return p.lead(ctx, func(l *pipeline.Leader) error {
				first := p.run(must(l.Take(ctx)))
				p.submit(c, "A3")
				second := p.run(must(l.Take(ctx)))
				first()
				w.scheduler.pause(atStart)
				second()
				return idle(ctx, l)
			})
		})
		w.party("reaper", p.reaper(c, 3))
	}},
	{"a caller on its own slot must make room, or cancels", roomPoints + " pipeline.withdraw.", func(w *world) {
		p := localPiped(w, 1, 4)
		c, ctx := p.connect(), w.cancelled()
		p.submit(c, "A1")
		w.partyUnderWay("cancelled", func() { p.call(ctx, p.onSlot(c, sema.Goroutine), "B1", context.Canceled) })
		w.partyUnderWay("patient", p.caller(p.onSlot(c, sema.Thread), "C1"))
		p.holdBatch(idle)
	}},
	{"a Take that is cancelled hands the slot back to a sender", roomPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c, brief := p.connect(), w.cancelled()
		p.submit(c, "A1", "A2", "A3")
		p.holdBatch(func(ctx context.Context, l *pipeline.Leader) error {
			_, err := l.Take(brief)
			w.ok(err, context.Canceled)
			return idle(ctx, l)
		})
		w.party("reaper", p.reaper(c, 3))
	}},
	{"a lane is adopted from a stopped submitter", "pipeline.submit.unlocked pipeline.client. pipeline.connect.found", func(w *world) {
		p, answered := localPiped(w, 1, 1), make(chan struct{})
		c := p.connect()
		w.server("leader", p.serve)
		w.party("stopped", func() {
			w.stopAt("pipeline.submit.unlocked", answered)
			w.ok(c.TrySubmit(0, []byte("a1")), pipeline.ErrClosed)
		})
		w.party("adopter", func() {
			defer close(answered)
			if next, err := p.Connect(pipeline.ClientConfig{}); w.ok(err, pipeline.ErrTooManyClients) {
				p.call(forever, next, "b1")
			}
		})
		w.party("closer", func() { w.stopAt("pipeline.client.unlocked", answered); w.ok(c.Close()) })
	}},
	{"a leader leaves as its client closes", roomPoints + " pipeline.withdraw. pipeline.close.", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2", "A3")
		w.partyUnderWay("leader", func() {
			w.ok(p.lead(forever, func(l *pipeline.Leader) error {
				release := p.run(must(l.Take(forever)))
				w.scheduler.pause(atStart)
				release()
				return nil
			}))
		})
		w.party("closer", func() { w.ok(c.Close()) })
	}},
}

var successionScenarios = []scenario{
	{"three leaders take turns", "pipeline.standby. pipeline.lead. pipeline.resign. marks.drain. slot.sleep.checked", func(w *world) {
		p := localPiped(w, 1, 1)
		for _, name := range []string{"A", "B", "C"} {
			w.party(name, func() { w.ok(p.lead(forever, func(*pipeline.Leader) error { w.yield(); return nil })) })
		}
	}},
	{"a standby's mark is taken between its looks", "pipeline.standby.marked slot.sleep.checked", func(w *world) {
		p := localPiped(w, 1, 1)
		w.partyUnderWay("first", func() {
			w.ok(p.lead(forever, func(*pipeline.Leader) error { w.scheduler.pause(atStart); return nil }))
		})
		for _, name := range []string{"A", "B"} {
			own := p.With(slot(p.set)) // a borrowed slot would show its leader gone by being freed
			w.party(name, func() { w.ok(own.Lead(forever, func(*pipeline.Leader) error { w.yield(); return nil })) })
		}
	}},
	{"a leader leaves with a batch open", "pipeline.finish. pipeline.resign. pipeline.lead. pipeline.collect. pipeline.take.taken slot.wake.entered", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		w.partyUnderWay("orphan", func() { p.call(forever, p.onSlot(c, sema.Goroutine), "a1", pipeline.ErrLeaderGone) })
		w.partyUnderWay("leader", func() {
			w.ok(p.lead(forever, func(l *pipeline.Leader) error {
				p.run(must(l.Take(forever)))
				w.scheduler.pause(atStart)
				return nil
			}))
		})
		w.server("standby", p.serve)
		w.party("survivor", p.caller(c, "b1"))
	}},
	{"a repair races a successor", "pipeline.finish. pipeline.lead. pipeline.take.taken pipeline.release.finished waitq.watcher.", func(w *world) {
		p := localPiped(w, 2, 4)
		c := p.connect()
		w.partyUnderWay("orphan", func() { p.call(forever, p.onSlot(p.connect(), sema.Thread), "a1", pipeline.ErrLeaderGone) })
		p.dieLeading(func() { w.partyUnderWay("survivor", p.caller(c, "b1", "b2")) })
		w.party("repairer", p.repair)
		w.server("successor", p.serveLater)
	}},
	{"a repair leaves off for a successor that is slow to take", "pipeline.finish. pipeline.lead.", func(w *world) {
		p := localPiped(w, 1, 1)
		w.partyUnderWay("orphan", func() { p.call(forever, p.connect(), "a1", pipeline.ErrLeaderGone) })
		p.dieLeading(func() {})
		w.party("repairer", p.repair)
		w.server("successor", func(ctx context.Context) error {
			w.scheduler.pause(atStart)
			return p.lead(ctx, func(l *pipeline.Leader) error { return idle(ctx, l) })
		})
	}},
}

// leaveOverdue adds a leader that answers what is waiting before the play, and leaves in it.
func (p *piped) leaveOverdue() {
	p.w.partyUnderWay("former leader", func() {
		p.w.ok(p.lead(forever, func(l *pipeline.Leader) error {
			p.run(must(l.Take(forever)))()
			p.w.scheduler.pause(atStart)
			return nil
		}))
	})
}

const handOverPoints = "pipeline.handover. pipeline.resign.vacated pipeline.room.wanted pipeline.room.freed pipeline.finish.read pipeline.take.read slot.sleep.checked"

var handOverScenarios = []scenario{
	{"a successor serves the others while a client sleeps", handOverPoints, func(w *world) {
		p, served := localPiped(w, 2, 4), make(chan struct{})
		slow, other := p.connect(), p.connect()
		p.submit(slow, "A1", "A2")
		p.leaveOverdue()
		w.server("standby", p.serve)
		w.party("other", func() { p.call(forever, other, "b1"); close(served) })
		w.party("slow", func() { <-served; p.reaper(slow, 2)() })
	}},
	{"a client collects and submits through a hand-over", handOverPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2", "A3")
		p.leaveOverdue()
		w.server("standby", p.serve)
		w.party("reaper", func() { p.submit(c, "A4"); p.reaper(c, 4)() })
	}},
	{"a caller on its own slot waits behind the mark", handOverPoints, func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2", "A3")
		p.leaveOverdue()
		w.server("standby", p.serve)
		w.party("caller", p.caller(p.onSlot(c, sema.Goroutine), "b1"))
	}},
	{"two repairs race a former leader's successor", "pipeline.handover. pipeline.finish.raised pipeline.take.taken pipeline.release.written", func(w *world) {
		p := localPiped(w, 1, 4)
		c := p.connect()
		p.submit(c, "A1", "A2")
		p.dieAt("pipeline.resign.vacated", func(l *pipeline.Leader) { p.run(must(l.Take(forever)))() }, func() {})
		w.server("successor", p.serve)
		w.partyUnderWay("survivor", p.caller(c, "b1"))
		w.party("repairer", p.repair)
		w.party("another", p.repair)
	}},
}
