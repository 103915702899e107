//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/syncrep"
)

var errDeposed, errTruncated = errors.New("deposed"), errors.New("truncated")

func TestExploreReset(t *testing.T) {
	const points = "queue. lock.try. lock.release.entered lock.defer. slot.sleep.checked"
	queueAt := func(w *world, pos syncrep.Position) *syncrep.Queue {
		q := syncrep.NewQueue()
		w.ok(q.Advance(pos))
		return q
	}
	explore(t, []scenario{
		{"a waiter has yet to link", points, func(w *world) {
			q, begun := queueAt(w, 5), make(chan struct{})
			w.partyUnderWay("waiter", func() {
				w.stopAt("queue.enqueue.unreached", begun)
				w.require(errors.Is(q.Wait(forever, 7), errTruncated), "a wait on the old log fails")
			})
			w.party("leader", func() { w.ok(errors.Join(q.Reset(forever, 3, errTruncated), q.Advance(7))) })
			w.party("resumer", func() { close(begun) })
		}},
		{"a waiter has yet to link its ticket", points, func(w *world) {
			q, begun := queueAt(w, 5), make(chan struct{})
			w.partyUnderWay("waiter", func() {
				w.stopAt("queue.enqueue.unreached", begun)
				ticket, _ := q.Enqueue(forever, 7) // its Wait has any error
				w.require(errors.Is(ticket.Wait(forever), errTruncated), "a wait on the old log fails")
			})
			w.party("leader", func() { w.ok(errors.Join(q.Reset(forever, 3, errTruncated), q.Advance(7))) })
			w.party("resumer", func() { close(begun) })
		}},
		{"each waiter has its own cause", points, func(w *world) {
			q := queueAt(w, 5)
			w.partyUnderWay("waiter", func() { w.require(errors.Is(q.Wait(forever, 7), errDeposed), "the first cause") })
			ticket, ctx := must(q.Enqueue(forever, 7)), w.cancelled()
			w.party("impatient", func() { w.require(!w.ok(ticket.Wait(ctx), errDeposed, context.Canceled), "no success") })
			w.party("leader", func() {
				w.ok(errors.Join(q.Fail(forever, errDeposed), q.Reset(forever, 3, errTruncated), q.Advance(7)))
			})
		}},
		{"a failed waiter finds the new position", points, func(w *world) {
			q := queueAt(w, 5)
			ticket, ctx := must(q.Enqueue(forever, 7)), w.cancelled()
			w.party("waiter", func() {
				if errors.Is(ticket.Wait(ctx), errTruncated) {
					w.require(q.Position() == 3, "the position has moved")
				}
			})
			w.party("leader", func() { w.ok(q.Reset(forever, 3, errTruncated)) })
		}},
		{"a process's waiters hear after the move, and by the old log", points + " waitq.", func(w *world) {
			q, ctx := queueAt(w, 5), w.cancelled()
			w.partyUnderWay("served", func() { w.ok(q.Wait(forever, 6)) })
			w.partyUnderWay("impatient", func() {
				err := q.Wait(ctx, 8)
				w.require(!w.ok(err, errTruncated, context.Canceled), "no success")
				w.require(!errors.Is(err, errTruncated) || q.Position() == 9, "the position has moved")
			})
			w.party("leader", func() { w.ok(errors.Join(q.Advance(6), q.Reset(forever, 9, errTruncated))) })
		}},
		{"a resetter that is stopped holds up no wait that was reached", "queue.local. slot.sleep.checked", func(w *world) {
			q, served := queueAt(w, 5), make(chan struct{})
			w.partyUnderWay("served", func() { w.ok(q.Wait(forever, 6)); close(served) })
			w.party("leader", func() {
				w.stopAt("queue.fail.begun", served)
				w.ok(errors.Join(q.Advance(6), q.Reset(forever, 3, nil)))
			})
		}},
		{"a waiter of the new log joins the old log's", points + " waitq.", func(w *world) {
			q, reset := queueAt(w, 5), make(chan struct{})
			w.partyUnderWay("old", func() { w.require(errors.Is(q.Wait(forever, 7), errTruncated), "it fails") })
			w.party("leader", func() {
				w.ok(q.Reset(forever, 3, errTruncated))
				close(reset)
				w.ok(q.Wait(forever, 7))
			})
			w.party("advancer", func() { <-reset; w.ok(q.Advance(7)) })
		}},
		{"an advance is before or after", points, func(w *world) {
			q := queueAt(w, 5)
			ticket := must(q.Enqueue(forever, 7))
			w.party("advancer", func() { w.ok(q.Advance(7)) })
			w.party("leader", func() { w.ok(q.Reset(forever, 3, errTruncated)) })
			w.finally(func() {
				w.require(!w.ok(ticket.Wait(forever), errTruncated) || q.Position() == 3, "an advance that served the old log is undone")
			})
		}},
		{"an advance that sees the move counts", points, func(w *world) {
			q := queueAt(w, 5)
			var followed atomic.Bool
			w.party("advancer", func() {
				followed.Store(q.Position() == 3)
				w.ok(q.Advance(4))
			})
			w.party("leader", func() { w.ok(q.Reset(forever, 3, nil)) })
			w.finally(func() { w.require(!followed.Load() || q.Position() == 4, "the advance is not lost") })
		}},
		{"an advancer stops after raising", points, func(w *world) {
			q, failed := syncrep.NewQueue(), make(chan struct{})
			ticket := must(q.Enqueue(forever, 1))
			w.partyUnderWay("stopped advancer", func() {
				w.stopAt("queue.advance.raised", failed)
				w.ok(q.Advance(1))
			})
			w.party("leader", func() { w.ok(q.Fail(forever, nil)); close(failed) })
			w.finally(func() { w.ok(ticket.Wait(forever)) })
		}},
	})
}
