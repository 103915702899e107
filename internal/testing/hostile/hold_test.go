//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
)

// A pool is some permits that count who is using them.
type pool struct {
	w     *world
	size  int64
	inUse atomic.Int64
	sets  []*sema.Set
	views []*sema.Weighted
}

// newPool's first set must stay open, for the last check.
func newPool(w *world, size int64, sets ...*sema.Set) *pool {
	p := &pool{w: w, size: size, sets: sets}
	for _, set := range sets {
		p.views = append(p.views, must(sema.OpenWeighted(set, "permits", size)))
	}
	return p
}

func (p *pool) hold(n int64) (release func()) {
	p.w.require(p.views[0].TryAcquire(n), "the permits start free")
	p.inUse.Add(n)
	return func() { p.inUse.Add(-n); p.views[0].Release(n) }
}

// spare leaves a process with every permit returned, and none credited.
func (p *pool) spare(process int) {
	p.w.require(p.views[process].TryAcquire(p.size), "the permits start free")
	p.views[process].Release(p.size)
}

func (p *pool) user(ctx context.Context, process int, n int64) func() {
	view := p.views[process].With(slot(p.sets[process]))
	return func() {
		if p.w.ok(view.Acquire(ctx, n), context.Canceled) {
			p.use(view, n)
		}
	}
}

func (p *pool) use(view *sema.Weighted, n int64) {
	p.w.require(p.inUse.Add(n) <= p.size, "no more permits are in use than there are")
	p.w.yield()
	p.inUse.Add(-n)
	view.Release(n)
}

func (p *pool) finallyFree(n int64) {
	p.w.finally(func() {
		p.w.require(observe.Read(p.views[0]).Taken == uint64(p.size-n), "the accounts have what is held")
		p.w.require(p.views[0].TryAcquire(n) && !p.views[0].TryAcquire(1), "exactly the permits that nobody holds are free")
	})
}

func TestExploreWeighted(t *testing.T) {
	const points = "permits. lock.write.claimed lock.try.claimed lock.release.freed lock.defer slot.sleep.checked"
	explore(t, []scenario{
		{"a release meets the first waiter", points + " lock.release.entered", func(w *world) {
			p := newPool(w, 1, w.localSet())
			w.party("holder", p.hold(1))
			w.party("waiter", p.user(forever, 0, 1))
			p.finallyFree(1)
		}},
		{"three weights", points, func(w *world) {
			p := newPool(w, 3, w.localSet())
			for _, n := range []int64{1, 2, 3} {
				w.party("user", p.user(forever, 0, n))
			}
			p.finallyFree(3)
		}},
		{"two releases make room for one", "permits.release.returned lock.try.claimed lock.defer", func(w *world) {
			p := newPool(w, 2, w.sharedSet(), w.sharedSet())
			first := p.hold(1)
			w.require(p.views[1].TryAcquire(1), "a permit is free")
			w.partyUnderWay("large", p.user(forever, 0, 2))
			w.party("holder 1", first)
			w.party("holder 2", func() { p.views[1].Release(1) })
			p.finallyFree(2)
		}},
		{"a cancel meets its grant", points, func(w *world) {
			p := newPool(w, 1, w.localSet())
			release := p.hold(1)
			w.partyUnderWay("cancelled", p.user(w.cancelled(), 0, 1))
			w.partyUnderWay("patient", p.user(forever, 0, 1))
			w.party("holder", release)
			p.finallyFree(1)
		}},
		{"a large request cancels ahead of a small one", points, func(w *world) {
			p := newPool(w, 2, w.localSet())
			p.hold(1)
			w.partyUnderWay("large", p.user(w.cancelled(), 0, 2))
			w.party("small", p.user(forever, 0, 1))
			p.finallyFree(1)
		}},
		{"tries do not fail one another", points, func(w *world) {
			p := newPool(w, 2, w.localSet())
			for range 2 {
				w.party("try", func() { w.require(p.views[0].TryAcquire(1), "a free permit is had") })
			}
			p.finallyFree(0)
		}},
		{"a holder's set closes", "permits.take. permits.release.checked set.close.ended", func(w *world) {
			p := newPool(w, 2, w.sharedSet(), w.sharedSet())
			w.party("holder", func() {
				if p.views[1].TryAcquire(2) {
					p.views[1].Release(1)
				}
			})
			w.party("closer", func() { w.ok(p.sets[1].Close()) })
			w.party("waiter", p.user(forever, 0, 2))
			p.finallyFree(2)
		}},
		{"retakes meet a credit", "permits.retake. permits.credit. permits.release.returned", func(w *world) {
			p := newPool(w, 2, w.sharedSet(), w.sharedSet())
			p.spare(1)
			w.party("retaker 1", p.user(forever, 1, 1))
			w.party("retaker 2", p.user(forever, 1, 1))
			w.party("stranger", p.user(forever, 0, 2))
			p.finallyFree(2)
		}},
		{"a spare permit moves during a search", "permits.credit.counted", func(w *world) {
			p := newPool(w, 2, w.sharedSet(), w.sharedSet(), w.sharedSet())
			release := p.hold(1)
			w.require(p.views[1].TryAcquire(1), "a permit is free")
			p.views[1].Release(1)
			w.party("searcher", func() { w.require(p.views[2].TryAcquire(1), "one of two permits is always free") })
			w.party("mover", func() { release(); w.ok(p.views[1].Acquire(forever, 1)) })
			p.finallyFree(0)
		}},
		{"a late retake at the largest size", "permits.retake.", func(w *world) {
			p := newPool(w, math.MaxInt64, w.localSet())
			p.hold(1)()
			w.party("small", p.user(forever, 0, 1))
			w.party("large", p.user(forever, 0, p.size))
			p.finallyFree(p.size)
		}},
		{"spare permits' set closes", "permits.retake. permits.strike. set.close.ended", func(w *world) {
			p := newPool(w, 2, w.sharedSet(), w.sharedSet())
			p.spare(1)
			w.party("retaker", func() { p.views[1].TryAcquire(1) })
			w.party("closer", func() { w.ok(p.sets[1].Close()) })
			w.party("waiter", p.user(forever, 0, 2))
			p.finallyFree(2)
		}},
		{"an account changes hands", "permits.retake. permits.strike. set.close.ended", func(w *world) {
			seg := w.process()
			open := func() *sema.Set { return must(sema.OpenSet(seg, "set", w.config())) }
			p := newPool(w, 2, w.sharedSet(), open())
			p.spare(1)
			w.party("retaker", func() { p.views[1].TryAcquire(1) })
			w.party("successor", func() {
				w.ok(p.sets[1].Close())
				if view := must(sema.OpenWeighted(open(), "permits", 2)); w.ok(view.Acquire(forever, 2)) {
					p.use(view, 2)
				}
			})
			p.finallyFree(2)
		}},
		{"a late release meets a successor", "permits.release.loaded permits.strike.", func(w *world) {
			seg := w.process()
			open := func() *sema.Set { return must(sema.OpenSet(seg, "set", w.config())) }
			p := newPool(w, 2, w.sharedSet(), open())
			w.require(p.views[1].TryAcquire(1), "a permit is free")
			w.party("holder", func() { p.views[1].Release(1) })
			w.party("successor", func() {
				w.ok(p.sets[1].Close())
				w.ok(must(sema.OpenWeighted(open(), "permits", 2)).Acquire(forever, 2))
			})
			p.finallyFree(0)
		}},
		{"a repair among the living", "permits.rebuild. permits.release.returned permits.join. set.close.ended", func(w *world) {
			p := newPool(w, 3, w.sharedSet(), w.sharedSet())
			w.require(p.views[1].TryAcquire(1), "a permit is free")
			w.party("holder", p.hold(2))
			w.party("closer", func() { w.ok(p.sets[1].Close()) })
			w.party("waiter", p.user(forever, 0, 3))
			p.finallyFree(3)
		}},
	})
}

// A mutex is the public lock, which checks who is inside.
type mutex struct {
	*lock.RWMutex
	set *sema.Set
}

func newMutex(set *sema.Set) mutex { return mutex{must(lock.Open(set, "lock", lock.Config{})), set} }

func (m mutex) writer(g *guarded) func() {
	view := m.With(slot(m.set))
	return func() {
		if g.w.ok(view.Lock(forever)) {
			g.exclusively()
			view.Unlock()
		}
	}
}

func TestExplorePublicLock(t *testing.T) {
	explore(t, []scenario{
		{"two writers and a try to read", "lock. slot.sleep.checked", func(w *world) {
			g, m := &guarded{w: w, occupants: new(occupants)}, newMutex(w.localSet())
			w.party("writer 1", m.writer(g))
			w.party("writer 2", m.writer(g))
			w.party("reader", func() {
				if m.TryRLock() {
					w.require(g.writers.Load() == 0, "a reader meets no writer")
					m.RUnlock()
				}
			})
		}},
		{"the first reader meets a writer", "lock.try. lock.read.", func(w *world) {
			g, m := &guarded{w: w, occupants: new(occupants)}, newMutex(w.localSet())
			w.party("writer", m.writer(g))
			w.party("reader", func() {
				if m.TryRLock() {
					w.yield()
					w.require(g.writers.Load() == 0, "a reader meets no writer")
					m.RUnlock()
				}
			})
		}},
		{"a reader's set closes", "lock.read.admitted lock.read.left lock.write.draining set.close.ended", func(w *world) {
			g, stays, goes := &guarded{w: w, occupants: new(occupants)}, newMutex(w.sharedSet()), newMutex(w.sharedSet())
			w.party("reader", func() {
				if once := goes.TryRLock(); once && goes.TryRLock() {
					goes.RUnlock()
				}
			})
			w.party("closer", func() { w.ok(goes.set.Close()) })
			w.party("writer", stays.writer(g))
		}},
		// The claim may be struck out under its holder, who must then leave the next one alone.
		{"a closed set's caller claims", "lock.try.claimed lock.release.entered set.close.ended", func(w *world) {
			g, stays, goes, last := &guarded{w: w, occupants: new(occupants)}, newMutex(w.sharedSet()), newMutex(w.sharedSet()), newMutex(w.sharedSet())
			w.ok(goes.set.Close())
			w.party("latecomer", func() { w.require(errors.Is(goes.Lock(forever), lock.ErrClosed), "a closed lock is not taken") })
			w.party("repairer", func() { w.ok(last.set.Close()) })
			w.party("writer", func() {
				if stays.TryLock() {
					w.yield()
					w.require(!stays.TryLock(), "a held lock is not taken")
					g.exclusively()
					stays.Unlock()
				}
			})
		}},
	})
}
