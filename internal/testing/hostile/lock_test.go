//go:build linux && pausepoints

package hostile

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/locktest"
	"github.com/wakeup/wakeup/sema"
)

// guarded is a lock that checks who is inside.
type guarded struct {
	*locktest.Lock
	*occupants
	w   *world
	set *sema.Set
}

type occupants struct{ readers, writers, worked atomic.Int32 }

// newGuarded has released the lock once, since the first release always takes the slow path.
func newGuarded(w *world) *guarded {
	g := openGuarded(w, w.localSet(), new(occupants))
	w.require(g.TryLock(0), "a new lock is free")
	g.UnlockAndWake()
	return g
}

func openGuarded(w *world, set *sema.Set, inside *occupants) *guarded {
	g := &guarded{occupants: inside, w: w, set: set}
	g.Lock = must(locktest.Open(g.set, "lock", func() { g.exclusively(); g.worked.Add(1) }))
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

// losses is how many make a waiter starving.
const losses = 4

// starve takes the lock, and makes whoever waits lose it again and again.
func (g *guarded) starve(waiter func()) {
	s := slot(g.set)
	g.w.ok(g.Write(forever, s))
	g.w.partyUnderWay("starving", waiter)
	for range losses {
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

// beforeAPoll is as long as a stopped waiter may go unnoticed, if one more poll period is to
// make a second.
const beforeAPoll = 400 * time.Millisecond

// A stall is a lock whose waiter in another process is about to stop.
type stall struct {
	*guarded
	other   *guarded
	resume  chan struct{}
	running sync.WaitGroup
}

func (s *stall) stopping(point string, waiter func()) func() {
	return func() { s.w.stopAt(point, s.resume); waiter() }
}

// meanwhile has whoever reaches point call f, until during has returned and all are asleep.
func (s *stall) meanwhile(point string, f, during func()) {
	hook.OnPoint(func(at string) {
		if at == point {
			f()
		}
		s.w.scheduler.at(at)
	})
	during()
	synctest.Wait()
	hook.OnPoint(s.w.scheduler.at)
}

func (s *stall) run(name string, caller func()) {
	s.running.Add(1)
	s.w.partyUnderWay(name, func() { defer s.running.Done(); caller() })
}

func stallWoken(point string) func(*stall) {
	return func(s *stall) {
		s.w.require(s.TryLock(0), "the lock starts free")
		s.w.partyUnderWay("stopped", s.stopping(point, s.other.writer(forever, 1)))
		s.run("writer", s.writer(forever, 1))
		s.UnlockAndWake()
	}
}

// stallReserved has the waiter stop as it queues for the last time, having lost too often.
func stallReserved(queued string, waiter func(*guarded) func()) func(*stall) {
	return func(s *stall) {
		call, queueings := waiter(s.other), 0
		s.meanwhile(queued, func() {
			if queueings++; queueings == losses+1 {
				s.w.stopAt(queued, s.resume)
			}
		}, func() { s.starve(call) })
		s.run("writer", s.writer(forever, 1))
		s.UnlockAndWake()
	}
}

func stallBehindReaders(point string) func(*stall) {
	return func(s *stall) {
		s.w.ok(s.Read(forever, slot(s.set)))
		s.w.partyUnderWay("stopped", s.stopping(point, s.other.writer(forever, 1)))
		s.RUnlock()
		s.run("reader", s.reader(forever))
		s.run("writer", s.writer(forever, 1))
	}
}

// stallAsTheReaderLeaves has the reader leave just before the writer says that it will sleep.
func stallAsTheReaderLeaves(s *stall) {
	s.w.ok(s.Read(forever, slot(s.set)))
	s.meanwhile("lock.write.spun", func() { s.RUnlock() }, func() {
		s.w.partyUnderWay("stopped", s.stopping("lock.write.draining", s.other.writer(forever, 1)))
	})
	s.run("writer", s.writer(forever, 1))
}

// stallBehindAReaderThatStays has that reader leave only after a later one has been in.
func stallBehindAReaderThatStays(s *stall) {
	s.w.ok(s.Read(forever, slot(s.set)))
	s.w.partyUnderWay("stopped", s.stopping("lock.write.drained", s.other.writer(forever, 1)))
	time.Sleep(time.Millisecond) // the writer's patience
	read := s.reader(forever)
	s.run("reader", func() { read(); s.RUnlock() })
}

// stallBetweenReaders has the later reader queue before the writer stops, which takes a poll more.
func stallBetweenReaders(s *stall) {
	s.w.ok(s.Read(forever, slot(s.set)))
	s.w.partyUnderWay("stopped", s.other.writer(forever, 1))
	time.Sleep(time.Millisecond)
	read := s.reader(forever)
	s.run("reader", func() { read(); s.RUnlock() })
	s.meanwhile("lock.write.drained", func() { s.w.stopAt("lock.write.drained", s.resume) }, s.Poll)
}

// The lock is polled once. Either the others must finish before the stopped waiter continues,
// or it continues at any moment, and so races with the poll.
func TestExploreStoppedLockWaiter(t *testing.T) {
	const points = "lock. slot.sleep.checked slot.wake.entered"
	var scenarios []scenario
	for name, stop := range map[string]func(*stall){
		"woken":                                stallWoken("lock.write.awake"),
		"about to try":                         stallWoken("lock.write.unqueued"),
		"a starving writer":                    stallReserved("lock.write.queued", func(g *guarded) func() { return g.writer(forever, 1) }),
		"a starving reader":                    stallReserved("lock.read.queued", func(g *guarded) func() { return g.reader(forever) }),
		"spinning for readers":                 stallBehindReaders("lock.write.spun"),
		"as the reader leaves":                 stallAsTheReaderLeaves,
		"behind a reader that stays":           stallBehindAReaderThatStays,
		"behind a reader, with another queued": stallBetweenReaders,
		"woken by the reader":                  stallBehindReaders("lock.write.drained"),
		"about to take the lock":               stallBehindReaders("lock.write.ready"),
	} {
		for ending, races := range map[string]bool{"stays stopped": false, "continues": true} {
			if races && strings.HasPrefix(name, "behind a reader") {
				continue // a writer that runs would rightly keep the later reader out
			}
			scenarios = append(scenarios, scenario{name + ", " + ending, points, func(w *world) {
				inside := new(occupants)
				s := &stall{other: openGuarded(w, w.sharedSet(), inside), resume: make(chan struct{})}
				s.guarded = openGuarded(w, w.sharedSet(), inside)
				stop(s)
				time.Sleep(beforeAPoll)
				w.party("poll", s.Poll)
				w.party("SIGCONT", func() {
					if !races {
						s.running.Wait()
					}
					close(s.resume)
				})
				w.finally(func() { w.require(s.TryLock(0), "the lock is left free") })
			}})
		}
	}
	explore(t, scenarios)
}

// A poll that hid a lost wake would turn a failing test into latency.
func TestPollDoesNotRepeatALostWake(t *testing.T) {
	explore(t, []scenario{{"a release's wake is never paid", "", func(w *world) {
		inside := new(occupants)
		other, g := openGuarded(w, w.sharedSet(), inside), openGuarded(w, w.sharedSet(), inside)
		w.require(g.TryLock(0), "the lock starts free")
		var through atomic.Bool
		write := other.writer(forever, 1)
		w.partyUnderWay("writer", func() { write(); through.Store(true) })
		var wakes park.Wakes
		g.Unlock(&wakes)
		time.Sleep(beforeAPoll)
		g.Poll()
		synctest.Wait()
		w.require(!through.Load(), "the writer still sleeps")
		wakes.Flush()
	}}})
}
