//go:build linux && pausepoints

package hostile

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/locktest"
	"github.com/wakeup/wakeup/sema"
)

// guarded is a lock that checks who is inside.
type guarded struct {
	*locktest.Lock
	w                *world
	set              *sema.Set
	readers, writers atomic.Int32
	worked           atomic.Int32
}

func newGuarded(w *world) *guarded {
	g := &guarded{w: w, set: w.localSet()}
	g.Lock = must(locktest.Open(g.set, "", func() { g.exclusively(); g.worked.Add(1) }))
	return g
}

func (g *guarded) exclusively() {
	g.w.require(g.writers.Add(1) == 1 && g.readers.Load() == 0, "a writer is alone")
	g.w.yield()
	g.writers.Add(-1)
}

func (g *guarded) writer(ctx context.Context, times int) func() {
	s := slot(g.set)
	return func() {
		for range times {
			if g.w.ok(g.Write(ctx, s), context.Canceled) {
				g.exclusively()
				g.UnlockAndWake()
			}
		}
	}
}

func (g *guarded) reader(ctx context.Context) func() {
	s := slot(g.set)
	return func() {
		if g.w.ok(g.Read(ctx, s), context.Canceled) {
			g.readers.Add(1)
			g.w.require(g.writers.Load() == 0, "a reader meets no writer")
			g.w.yield()
			g.readers.Add(-1)
			g.RUnlock()
		}
	}
}

// starve takes the lock, and makes whoever waits lose it again and again.
func (g *guarded) starve(waiter func()) {
	s := slot(g.set)
	g.w.ok(g.Write(forever, s))
	g.w.partyUnderWay("starving", waiter)
	for range 4 {
		var wakes park.Wakes
		g.Unlock(&wakes)
		g.w.require(g.TryLock(0), "the lock is free until someone starves")
		wakes.Flush()
		synctest.Wait()
	}
}

func TestExploreLock(t *testing.T) {
	const points = "lock. marks. slot.sleep.checked slot.wake.entered"
	explore(t, []scenario{
		{"two writers", points, func(w *world) {
			g := newGuarded(w)
			w.party("writer 1", g.writer(forever, 1))
			w.party("writer 2", g.writer(forever, 1))
		}},
		{"three writers", points, func(w *world) {
			g := newGuarded(w)
			w.party("writer 1", g.writer(forever, 2))
			w.party("writer 2", g.writer(forever, 1))
			w.party("writer 3", g.writer(forever, 1))
		}},
		{"a reader and a writer", "lock.", func(w *world) {
			g := newGuarded(w)
			w.party("reader", g.reader(forever))
			w.party("writer", g.writer(forever, 1))
		}},
		{"two readers and a writer", points, func(w *world) {
			g := newGuarded(w)
			w.party("reader 1", g.reader(forever))
			w.party("writer", g.writer(forever, 1))
			w.party("reader 2", g.reader(forever))
		}},
		{"a reader slips in as the last one leaves", "lock.write.drain lock.read.left", func(w *world) {
			g := newGuarded(w)
			w.ok(g.Read(forever, slot(g.set)))
			w.party("leaving reader", func() { g.RUnlock() })
			w.party("writer", g.writer(forever, 1))
			w.party("late reader", g.reader(forever))
		}},
		{"a reader and a try", points, func(w *world) {
			g := newGuarded(w)
			w.party("reader", g.reader(forever))
			w.party("try", func() {
				if g.TryLock(0) {
					g.exclusively()
					g.UnlockAndWake()
				}
			})
		}},
		{"the woken writer cancels", points, func(w *world) {
			g := newGuarded(w)
			w.require(g.TryLock(0), "the lock starts free")
			w.partyUnderWay("cancelled", g.writer(w.cancelled(), 1))
			w.partyUnderWay("patient", g.writer(forever, 1))
			w.party("holder", g.UnlockAndWake)
		}},
		{"the chosen writer leaves as another holder comes and goes", "lock.release.found lock.release.chosen lock.write.awake", func(w *world) {
			g := newGuarded(w)
			w.require(g.TryLock(0), "the lock starts free")
			w.partyUnderWay("cancelled", g.writer(w.cancelled(), 1))
			w.partyUnderWay("patient", g.writer(forever, 1))
			w.party("holder", g.UnlockAndWake)
			w.party("passer", g.writer(forever, 1))
		}},
		{"a draining writer cancels", points, func(w *world) {
			g := newGuarded(w)
			w.party("reader", g.reader(forever))
			w.party("cancelled", g.writer(w.cancelled(), 1))
			w.party("patient", g.writer(forever, 1))
		}},
		{"a starving writer cancels", points, func(w *world) {
			g := newGuarded(w)
			g.starve(g.writer(w.cancelled(), 1))
			w.party("holder", g.UnlockAndWake)
			w.party("patient", g.writer(forever, 1))
		}},
		{"a starving reader", points, func(w *world) {
			g := newGuarded(w)
			g.starve(g.reader(w.cancelled()))
			w.party("holder", g.UnlockAndWake)
			w.party("patient", g.writer(forever, 1))
		}},
		{"deferred work", points, func(w *world) {
			g := newGuarded(w)
			w.party("writer", g.writer(forever, 1))
			w.party("deferrer", func() { g.Defer(lwlock.Routine) })
			w.finally(func() { w.require(g.worked.Load() == 1, "the work was done once") })
		}},
		{"a repair among the living", points, func(w *world) {
			g := newGuarded(w)
			w.party("reader", g.reader(forever))
			w.party("writer", g.writer(forever, 1))
			w.party("repairer", g.Repair)
		}},
	})
}
