//go:build linux && pausepoints

package hostile

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func TestExploreRegistry(t *testing.T) {
	const points = "registry. marks. slot.sleep. slot.wake. slot.select. slot.goroutine."
	explore(t, []scenario{
		{"broadcast", points, func(w *world) {
			r := cond.New()
			var ready atomic.Bool
			w.party("waiter", func() { w.ok(r.Wait(forever, ready.Load)) })
			w.party("waker", func() { ready.Store(true); r.Broadcast() })
		}},
		{"two broadcasts and two waiters", points, func(w *world) {
			r := cond.New()
			var count atomic.Int32
			for i, name := range []string{"1", "2"} {
				w.party("waiter "+name, func() { w.ok(r.Wait(forever, func() bool { return count.Load() > int32(i) })) })
				w.party("waker "+name, func() { count.Add(1); r.Broadcast() })
			}
		}},
		{"a signal survives a cancelled ticket", points, func(w *world) {
			r := cond.New()
			leaving, staying := must(r.Prepare()), must(r.Prepare())
			w.party("leaving", leaving.Cancel)
			w.party("staying", func() { w.ok(staying.Wait(forever)) })
			w.party("signaller", r.Signal)
		}},
		{"a signal survives a cancelled wait", points, func(w *world) {
			r := cond.New()
			tickets, ctx := []cond.Ticket{must(r.Prepare()), must(r.Prepare())}, w.cancelled()
			var served atomic.Int32
			for i, ticket := range tickets {
				w.party(string(rune('A'+i)), func() {
					if w.ok(ticket.Wait(ctx), context.Canceled) {
						served.Add(1)
					}
				})
			}
			r.Signal()
			w.finally(func() { w.require(served.Load() == 1, "one wait had the signal") })
		}},
		{"a search prunes as a waiter registers", "marks.", func(w *world) {
			r := cond.New()
			must(r.Prepare()).Cancel() // leaves summaries over nothing
			var ready atomic.Bool
			w.party("waiter", func() { w.ok(r.Wait(forever, ready.Load)) })
			w.party("searcher 1", r.Signal)
			w.party("searcher 2", r.Signal)
			w.party("waker", func() { ready.Store(true); r.Broadcast() })
		}},
		{"a late wake does not make a ticket ready", points, func(w *world) {
			r := cond.New()
			var broadcasts atomic.Int32
			first, again := must(r.Prepare()), make(chan struct{})
			w.party("waiter", func() {
				w.ok(first.Wait(forever))
				second := must(r.Prepare())
				ready := second.Ready()
				close(again)
				<-ready
				w.require(broadcasts.Load() == 2, "ready only after the second broadcast")
				second.Cancel()
			})
			w.party("waker", func() {
				broadcasts.Add(1)
				r.Broadcast()
				<-again
				w.yield()
				broadcasts.Add(1)
				r.Broadcast()
			})
		}},
	})
}

const queuePoints = "queue. primary. lock.write.claimed lock.try. lock.release. lock.defer. lock.work. slot.sleep.checked slot.wake.entered"

func TestExploreQueue(t *testing.T) {
	waiter := func(ctx context.Context, w *world, q *syncrep.Queue, pos syncrep.Position, allowed ...error) func() {
		return func() {
			if w.ok(q.Wait(ctx, pos), allowed...) {
				w.require(q.Position() >= pos, "a wait ends only at its position")
			}
		}
	}
	explore(t, []scenario{
		{"advance", queuePoints, func(w *world) {
			q := syncrep.NewQueue()
			w.party("waiter", waiter(forever, w, q, 1))
			w.party("advancer", func() { w.ok(q.Advance(1)) })
		}},
		{"two advancers", queuePoints, func(w *world) {
			q := syncrep.NewQueue()
			w.party("waiter 2", waiter(forever, w, q, 2))
			w.party("advancer 1", func() { w.ok(q.Advance(1)) })
			w.party("advancer 2", func() { w.ok(q.Advance(2)) })
		}},
		{"cancel and wait again", queuePoints, func(w *world) {
			q, ctx := syncrep.NewQueue(), w.cancelled()
			w.partyUnderWay("patient", waiter(forever, w, q, 2))
			w.party("waiter", func() {
				waiter(ctx, w, q, 1, context.Canceled)()
				waiter(forever, w, q, 3)()
			})
			w.party("advancer", func() { w.ok(q.Advance(1)); w.ok(q.Advance(3)) })
		}},
		{"a lower position arrives", queuePoints + " waitq.", func(w *world) {
			q, released := syncrep.NewQueue(), make(chan struct{})
			w.party("high", waiter(forever, w, q, 2))
			w.party("low", func() { waiter(forever, w, q, 1)(); close(released) })
			w.party("advancer", func() { w.ok(q.Advance(1)); <-released; w.ok(q.Advance(2)) })
		}},
		{"the watcher leaves first", queuePoints + " waitq.", func(w *world) {
			q, ctx := syncrep.NewQueue(), w.cancelled()
			w.partyUnderWay("watcher", waiter(ctx, w, q, 1, context.Canceled))
			w.party("waiter", waiter(forever, w, q, 2))
			w.party("advancer", func() { w.ok(q.Advance(1)); w.ok(q.Advance(2)) })
		}},
		{"a cancelled waiter releases the watcher", "queue.local. queue.advance. slot.sleep. waitq.", func(w *world) {
			q, ctx := syncrep.NewQueue(), w.cancelled()
			w.partyUnderWay("watcher", waiter(forever, w, q, 1))
			w.partyUnderWay("waiter", waiter(ctx, w, q, 2, context.Canceled))
			w.party("advancer", func() { w.ok(q.Advance(1)) })
		}},
		{"the set closes", "queue.local. slot.sleep.checked waitq. set.close.", func(w *world) {
			set := w.localSet()
			q := must(syncrep.OpenQueue(set, ""))
			w.party("owner", waiter(forever, w, q.With(slot(set)), 1, syncrep.ErrClosed))
			w.party("borrower", waiter(forever, w, q, 2, syncrep.ErrClosed))
			w.party("closer", func() { w.ok(set.Close()) })
		}},
		{"cancel while the lock is busy", "queue.enqueue.published queue.cancel.", func(w *world) {
			set := w.localSet()
			q := must(syncrep.OpenQueue(set, ""))
			own := q.With(slot(set))
			ticket := must(own.Enqueue(forever, 1))
			w.party("patient", waiter(forever, w, q, 2))
			w.party("waiter", func() {
				ticket.Cancel()
				ticket = must(own.Enqueue(forever, 3))
				w.ok(q.Advance(3))
				w.ok(ticket.Wait(forever))
			})
		}},
		{"an advancer stops after raising", queuePoints, func(w *world) {
			q, released := syncrep.NewQueue(), make(chan struct{})
			w.partyUnderWay("waiter", func() { waiter(forever, w, q, 1)(); close(released) })
			w.party("stopped advancer", func() {
				w.stopAt("queue.advance.raised", released)
				w.ok(q.Advance(9))
			})
			w.party("advancer", func() { w.ok(q.Advance(1)) })
		}},
		{"a stray waker stops", "queue. slot.sleep. slot.wake.", func(w *world) {
			set := w.localSet()
			q, s := must(syncrep.OpenQueue(set, "")), slot(set)
			w.partyUnderWay("waiter", waiter(forever, w, q.With(s), 1))
			var unflushed sema.Batch
			w.ok(unflushed.PostSlot(set, s.ID()))
			w.party("advancer", func() { w.ok(q.Advance(1)) })
		}},
		{"close", queuePoints, func(w *world) {
			q := syncrep.NewQueue()
			w.party("waiter", waiter(forever, w, q, 1, syncrep.ErrClosed))
			w.party("closer", func() { q.CloseWithError(nil) })
		}},
	})
}

func TestExplorePrimary(t *testing.T) {
	parse := func(setting string) syncrep.Config { return must(syncrep.ParseStandbyNames(setting)) }
	connect := func(w *world, p *syncrep.Primary, name string) *syncrep.Standby {
		s := must(p.Connect(forever, name))
		s.CaughtUp()
		w.ok(s.Report(forever, syncrep.Reply{Flush: 1}))
		return s
	}
	report := func(w *world, s *syncrep.Standby) func() {
		return func() { w.ok(s.Report(forever, syncrep.Reply{Flush: 5})) }
	}
	commit := func(w *world, p *syncrep.Primary) func() {
		return func() { w.ok(p.Wait(forever, syncrep.Flush, 5)) }
	}
	explore(t, []scenario{
		{"two of two reply", queuePoints, func(w *world) {
			p := must(syncrep.NewPrimary(parse("ANY 2 (a, b)")))
			w.party("a", report(w, connect(w, p, "a")))
			w.party("b", report(w, connect(w, p, "b")))
			w.party("commit", commit(w, p))
		}},
		{"the synchronous standby leaves", queuePoints, func(w *world) {
			p := must(syncrep.NewPrimary(parse("a, b")))
			w.party("a", connect(w, p, "a").Close)
			w.party("b", report(w, connect(w, p, "b")))
			w.partyUnderWay("commit", commit(w, p))
		}},
		{"the config turns to a standby as it replies", queuePoints, func(w *world) {
			p := must(syncrep.NewPrimary(parse("a, b")))
			connect(w, p, "a")
			w.party("b", report(w, connect(w, p, "b")))
			w.party("admin", func() { w.ok(p.Configure(forever, parse("b, a"))) })
			w.partyUnderWay("commit", commit(w, p))
		}},
		{"the config tightens as a standby replies", queuePoints, func(w *world) {
			p := must(syncrep.NewPrimary(parse("a")))
			connect(w, p, "b")
			var confirmed syncrep.Position
			w.party("a", report(w, connect(w, p, "a")))
			w.party("admin", func() {
				w.ok(p.Configure(forever, parse("2 (a, b)")))
				confirmed = p.Position(syncrep.Flush)
			})
			w.finally(func() { w.require(p.Position(syncrep.Flush) == confirmed, "the old config releases nothing more") })
		}},
		{"the list is emptied and filled again", queuePoints, func(w *world) {
			p, ctx := must(syncrep.NewPrimary(parse("a"))), w.cancelled()
			w.partyUnderWay("watcher", commit(w, p))
			w.partyUnderWay("commit", commit(w, p))
			w.party("admin", func() {
				w.ok(p.Configure(forever, syncrep.Config{}))
				w.ok(p.Configure(forever, parse("a")))
				w.require(!w.ok(p.Wait(ctx, syncrep.Flush, 5), context.Canceled), "a later commit is not waived")
			})
		}},
		{"the list is emptied", queuePoints, func(w *world) {
			p := must(syncrep.NewPrimary(parse("a")))
			w.party("commit", commit(w, p))
			w.party("admin", func() { w.ok(p.Configure(forever, syncrep.Config{})) })
		}},
	})
}
