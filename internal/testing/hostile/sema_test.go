//go:build linux && pausepoints

package hostile

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/sema"
)

var forever = context.Background()

const slotPoints = "slot. batch. futex. doorbell."

// A placing says where a slot's owner is, and where its poster.
type placing func(w *world) (owner *sema.Slot, ownersSet, postersSet *sema.Set)

func local(sleep sema.Sleep) placing {
	return func(w *world) (*sema.Slot, *sema.Set, *sema.Set) {
		set := w.localSet()
		return must(set.Acquire(sleep)), set, set
	}
}

func remote(sleep sema.Sleep) placing {
	return func(w *world) (*sema.Slot, *sema.Set, *sema.Set) {
		set := w.sharedSet()
		return must(set.Acquire(sleep)), set, w.sharedSet()
	}
}

func TestExploreSlot(t *testing.T) {
	for name, place := range map[string]placing{
		"goroutine": local(sema.Goroutine),
		"thread":    local(sema.Thread),
		"doorbell":  remote(sema.Goroutine),
	} {
		t.Run(name, func(t *testing.T) { explore(t, slotScenarios(place)) })
	}
}

func slotScenarios(place placing) []scenario {
	return []scenario{
		{"post", slotPoints, func(w *world) {
			s, _, set := place(w)
			w.party("waiter", func() { w.ok(s.Wait(forever)) })
			w.party("poster", func() { w.ok(set.Post(s.ID())) })
			w.finally(func() { w.require(!s.TryWait(), "no token is left") })
		}},
		{"two posters", slotPoints, func(w *world) {
			s, _, set := place(w)
			w.party("waiter", func() { w.ok(s.Wait(forever)); w.ok(s.Wait(forever)) })
			w.party("poster 1", func() { w.ok(set.Post(s.ID())) })
			w.party("poster 2", func() { w.ok(set.Post(s.ID())) })
		}},
		{"cancel", slotPoints, func(w *world) {
			s, _, _ := place(w)
			ctx := w.cancelled()
			w.party("waiter", func() { w.require(!w.ok(s.Wait(ctx), context.Canceled), "the wait fails") })
		}},
		{"cancel a familiar context", slotPoints, func(w *world) {
			s, _, set := place(w)
			ctx, cancel := context.WithCancel(forever)
			for range 8 { // until the slot has registered with it
				w.partyUnderWay("earlier", func() { w.ok(s.Wait(ctx)) })
				w.ok(set.Post(s.ID()))
				synctest.Wait()
			}
			w.party("canceller", cancel)
			w.party("waiter", func() { w.require(!w.ok(s.Wait(ctx), context.Canceled), "the wait fails") })
		}},
		{"cancel and post", slotPoints, func(w *world) {
			s, _, set := place(w)
			ctx := w.cancelled()
			w.party("waiter", func() {
				if !w.ok(s.Wait(ctx), context.Canceled) {
					w.ok(s.Wait(forever))
				}
			})
			w.party("poster", func() { w.ok(set.Post(s.ID())) })
			w.finally(func() { w.require(!s.TryWait(), "no token is left") })
		}},
		{"close", slotPoints, func(w *world) {
			s, set, _ := place(w)
			w.party("waiter", func() { w.require(!w.ok(s.Wait(forever), sema.ErrClosed), "the wait fails") })
			w.party("closer", func() { w.ok(set.Close()) })
		}},
		{"a poster stops after publishing", slotPoints, func(w *world) {
			s, _, set := place(w)
			woken := make(chan struct{})
			w.party("waiter", func() { w.ok(s.Wait(forever)); close(woken) })
			w.party("stopped poster", func() {
				w.stopAt("slot.post.published", woken)
				w.ok(set.Post(s.ID()))
			})
			w.party("poster", func() { w.ok(set.Post(s.ID())) })
		}},
		{"select", slotPoints, func(w *world) {
			s, _, set := place(w)
			w.party("waiter", func() {
				for range 2 {
					ticket := must(s.Prepare())
					<-ticket.Ready()
					ticket.Cancel()
					w.require(s.TryWait(), "a ready ticket has a token")
				}
			})
			w.party("poster 1", func() { w.ok(set.Post(s.ID())) })
			w.party("poster 2", func() { w.ok(set.Post(s.ID())) })
		}},
	}
}

func TestExploreFreeSlots(t *testing.T) {
	explore(t, []scenario{{"as many callers as free slots", "slot.claim. slot.free. marks.", func(w *world) {
		set := w.localSet()
		var all []*sema.Slot
		for range slotCount {
			all = append(all, slot(set))
		}
		// Each caller gives one up and takes one, so none may be refused.
		for i, index := range []int{0, 1, slotCount - 1} {
			w.party(string(rune('A'+i)), func() {
				s := all[index]
				for range 2 {
					var err error
					w.ok(s.Release())
					s, err = set.Acquire(sema.Goroutine)
					w.ok(err)
				}
			})
		}
	}}})
}

func TestExploreDoorbell(t *testing.T) {
	explore(t, []scenario{
		{"two waiters and two wakers", "doorbell. eventcount. futex. batch.", func(w *world) {
			home, away := w.sharedSet(), w.sharedSet()
			for _, name := range []string{"1", "2"} {
				s := slot(home)
				w.party("waiter "+name, func() { w.ok(s.Wait(forever)) })
				w.party("poster "+name, func() { w.ok(away.Post(s.ID())) })
			}
		}},
		{"a waker stops before its futex wake", "doorbell. eventcount. futex. batch.", func(w *world) {
			home, away := w.sharedSet(), w.sharedSet()
			first, second := slot(home), slot(home)
			woken := make(chan struct{})
			w.party("waiter 1", func() { w.ok(first.Wait(forever)) })
			w.party("waiter 2", func() { w.ok(second.Wait(forever)); close(woken) })
			w.party("stopped poster", func() {
				w.stopAt("batch.flush.gathered", woken)
				w.ok(away.Post(first.ID()))
			})
			w.party("poster", func() { w.ok(away.Post(second.ID())) })
		}},
		{"a stopped waker does not hold up a cancellation", slotPoints, func(w *world) {
			s, _, away := remote(sema.Thread)(w)
			ctx, returned := w.cancelled(), make(chan struct{})
			w.party("waiter", func() { w.ok(s.Wait(ctx), context.Canceled); close(returned) })
			w.party("stopped poster", func() {
				w.stopAt("slot.post.published", returned)
				w.ok(away.Post(s.ID()))
			})
		}},
	})
}

func TestExploreSemaphore(t *testing.T) {
	for name, pair := range map[string]func(*world) (a, b *sema.Semaphore){
		"ordinary": func(*world) (a, b *sema.Semaphore) { a = new(sema.Semaphore); return a, a },
		"shared": func(w *world) (a, b *sema.Semaphore) {
			return must(sema.OpenSemaphore(w.process(), "s")), must(sema.OpenSemaphore(w.process(), "s"))
		},
	} {
		t.Run(name, func(t *testing.T) { explore(t, semaphoreScenarios(pair)) })
	}
}

func semaphoreScenarios(pair func(*world) (a, b *sema.Semaphore)) []scenario {
	const points = "semaphore. futex. waitq. eventcount."
	return []scenario{
		{"two waiters in one process", points, func(w *world) {
			a, b := pair(w)
			w.party("waiter 1", func() { w.ok(a.Wait(forever)) })
			w.party("waiter 2", func() { w.ok(a.Wait(forever)) })
			w.party("poster", func() { w.ok(b.Post()); w.yield(); w.ok(b.Post()) })
			w.finally(func() { w.require(!a.TryWait(), "no token is left") })
		}},
		{"one token goes round", points, func(w *world) {
			a, b := pair(w)
			w.ok(a.Post())
			var holders atomic.Int32
			for name, s := range []*sema.Semaphore{a, b, b} {
				w.party(string(rune('A'+name)), func() {
					w.ok(s.Wait(forever))
					w.require(holders.Add(1) == 1, "one holder")
					w.yield()
					holders.Add(-1)
					w.ok(s.Post())
				})
			}
		}},
		{"cancel while another process rearms", points, func(w *world) {
			a, b := pair(w)
			ctx := w.cancelled()
			w.party("cancelled", func() { w.ok(a.Wait(ctx), context.Canceled); w.ok(a.PostN(2)) })
			w.party("patient", func() { w.ok(b.Wait(forever)) })
		}},
		{"cancel while another process settles and rearms", "futex.", func(w *world) {
			a, b := pair(w)
			ctx := w.cancelled()
			w.party("cancelled", func() { w.ok(a.Wait(ctx), context.Canceled); w.ok(a.Post()) })
			w.party("patient", func() { w.ok(b.Post()); b.TryWait(); w.ok(b.Wait(forever)) })
		}},
		{"a poster stops after publishing", points, func(w *world) {
			a, b := pair(w)
			woken := make(chan struct{})
			w.party("waiter", func() { w.ok(a.Wait(forever)); close(woken) })
			w.party("stopped poster", func() {
				w.stopAt("semaphore.post.published", woken)
				w.ok(b.Post())
			})
			w.party("poster", func() { w.ok(b.Post()) })
		}},
		{"one falls asleep as another leaves", "eventcount. futex.", func(w *world) {
			a, b := pair(w)
			w.partyUnderWay("leaving", func() { w.ok(a.Wait(forever)); w.yield(); w.ok(a.Post()) })
			w.party("poster", func() { w.ok(a.Post()) })
			w.party("arriving", func() { w.ok(b.Wait(forever)); w.ok(b.Post()) })
		}},
		{"cancel the first of two", points, func(w *world) {
			a, b := pair(w)
			ctx := w.cancelled()
			w.party("cancelled", func() {
				if w.ok(a.Wait(ctx), context.Canceled) {
					w.ok(a.Post())
				}
			})
			w.party("patient", func() { w.ok(a.Wait(forever)) })
			w.party("poster", func() { w.ok(b.Post()) })
			w.finally(func() { w.require(!a.TryWait(), "no token is left") })
		}},
	}
}
