package lwlock_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/settest"
)

func TestReadersCannotStarveAWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := settest.Growing(t, open).At(0)
		release := g.hold(t, shared)
		wrote := false
		writer := settest.Go(func() error { return g.with(t.Context(), exclusive, func() { wrote = true }) })
		synctest.Wait()
		settest.Expect(t, g.pass(t.Context(), shared)) // within the writer's patience

		time.Sleep(lwlock.Patience)
		late := settest.Go(func() error {
			return g.with(t.Context(), shared, func() {
				if !wrote {
					t.Error("a reader passed a writer whose patience had run out")
				}
			})
		})
		synctest.Wait()
		release()
		settest.Expect(t, writer)
		settest.Expect(t, late)
	})
}

// Each reader stays until the next is in or has to wait, so the lock is never free.
func TestOverlappingReadersLetAWriterIn(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		if !w.At(0).TryRLock(0) {
			t.Fatal("the free lock refused a reader")
		}
		writer := w.At(1).pass(t.Context(), exclusive)
		settest.AwaitAsleep(t, w.Set(0), 1)
		settest.Expect(t, settest.Go(func() error {
			for party, entered := 0, true; entered; party++ {
				entered = w.At(party + 1).TryRLock(0)
				w.At(party).RUnlock()
			}
			return nil
		}))
		settest.Expect(t, writer)
	})
}

// The barger takes the lock back before paying the wakes of its release, so it
// wins every race that the lock allows.
func TestWritersCannotStarveAWaiter(t *testing.T) {
	for _, m := range modes {
		t.Run(string(m), func(t *testing.T) {
			settest.Each(t, open, func(t *testing.T, w world) {
				barger, victim := w.At(0), w.At(1)
				if !barger.TryLock(0) {
					t.Fatal("the free lock refused a writer")
				}
				stay, leave := context.WithCancel(t.Context())
				defer leave()
				result := settest.Go(func() error { return victim.with(t.Context(), m, func() { <-stay.Done() }) })
				for losses := 0; ; losses++ {
					awaitQueued(t, w)
					var wakes park.Wakes
					barger.Unlock(&wakes)
					barged := barger.TryLock(0)
					wakes.Flush()
					if !barged {
						break
					}
					if losses > lwlock.MaxLosses {
						t.Fatalf("the waiter has lost %d times", losses)
					}
				}
				leave()
				settest.Expect(t, result)
				settest.Expect(t, barger.pass(t.Context(), exclusive))
			})
		})
	}
}

// Nobody pays the wakes until the lock is reserved, so each waiter is as one that is woken
// and does not get to run.
func TestWaitersThatDoNotRunArePassedOnlySoOften(t *testing.T) {
	const waiters = 100
	for _, m := range modes {
		for name, readsPerWrite := range map[string]int{"writes": 0, "mostly reads": 19} {
			t.Run(string(m)+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					g := settest.Growing(t, open).At(0)
					g.hold(t, exclusive)() // so that the waiters come as an epoch begins
					if !g.TryLock(0) {
						t.Fatal("the free lock refused a writer")
					}
					var served atomic.Int32
					for range waiters {
						settest.Go(func() error { return g.with(t.Context(), m, func() { served.Add(1) }) })
					}
					synctest.Wait()
					var wakes park.Wakes
					defer wakes.Flush()
					limit := 2 * (lwlock.EpochHolds + lwlock.CheckEvery*(1+readsPerWrite))
					for passed := 0; ; passed += 1 + readsPerWrite {
						if g.Unlock(&wakes); passed > limit {
							t.Fatalf("%d holds have passed the waiters", passed)
						}
						for range readsPerWrite {
							if !g.TryRLock(0) || !g.RUnlock() {
								t.Fatal("a reader was refused, though no writer has come")
							}
						}
						if !g.TryLock(0) {
							break
						}
					}
					// Nothing passes them now, however long each takes to come.
					wakes.Flush()
					for !g.TryLock(0) {
						runtime.Gosched()
					}
					if n := served.Load(); n != waiters {
						t.Errorf("a newcomer got in after only %d waiters", n)
					}
					g.UnlockAndWake()
				})
			})
		}
	}
}

// awaitQueued returns once the only waiter has queued, and sleeps.
func awaitQueued(t *testing.T, w world) {
	t.Helper()
	settest.Expect(t, settest.Go(func() error {
		for g := w.At(0); t.Context().Err() == nil; time.Sleep(50 * time.Microsecond) {
			for _, queue := range g.Queues() {
				if _, found := queue.Next(0); found {
					return nil
				}
			}
		}
		return nil
	}))
	settest.AwaitAsleep(t, w.Set(0), 1)
}

func TestCancelledWriterPassesItsWakeOn(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		g := w.At(0)
		for range 50 {
			release := g.hold(t, exclusive)
			ctx, cancel := context.WithCancel(t.Context())
			quitter, stayer := w.At(1).pass(ctx, exclusive), w.At(2).pass(t.Context(), exclusive)
			settest.AwaitAsleep(t, w.Set(0), 2)
			go cancel()
			release()
			settest.Expect(t, stayer)
			_ = settest.Receive(t, quitter) // it may have won the race
		}
	})
}

func TestCancelledWriterReopensTheLockToReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := settest.Growing(t, open).At(0)
		defer g.hold(t, shared)()
		ctx, cancel := context.WithTimeout(t.Context(), 3*lwlock.Patience)
		defer cancel()
		writer := g.pass(ctx, exclusive)
		time.Sleep(2 * lwlock.Patience)
		settest.Expect(t, g.pass(t.Context(), shared))
		settest.Expect(t, writer, context.DeadlineExceeded)
	})
}
