package permits_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

const size = 10

type world = settest.World[*sema.Weighted]

func opener(set *sema.Set) (*sema.Weighted, error) { return sema.OpenWeighted(set, "permits", size) }

func open(t testing.TB, set *sema.Set) *sema.Weighted {
	t.Helper()
	w, err := opener(set)
	settest.Check(t, err)
	return w
}

func figures(w *sema.Weighted) observe.Permits { return *observe.Read(w).Permits }

// queue starts an Acquire, and returns once it waits.
func queue(ctx context.Context, t *testing.T, w *sema.Weighted, n int64) <-chan error {
	t.Helper()
	before := figures(w).Waiters
	result := settest.Go(func() error { return w.Acquire(ctx, n) })
	awaitWaiters(t, w, before+1)
	return result
}

func awaitWaiters(t *testing.T, w *sema.Weighted, n int) {
	t.Helper()
	settest.Expect(t, settest.Go(func() error {
		for figures(w).Waiters != n && t.Context().Err() == nil {
			runtime.Gosched()
		}
		return nil
	}))
}

func expectFree(t *testing.T, w *sema.Weighted, n int64) {
	t.Helper()
	if !w.TryAcquire(n) || w.TryAcquire(1) {
		t.Fatalf("not exactly %d permits are free: %+v", n, figures(w))
	}
	w.Release(n)
}

func TestPermitsAreNeverOverdrawnOrLost(t *testing.T) {
	settest.Each(t, opener, func(t *testing.T, w world) {
		var inUse atomic.Int64
		exclusive := 0 // plain, so the race detector checks the ordering
		settest.Together(t, 24, func(party int) error {
			s, r := w.At(party), rand.New(rand.NewPCG(uint64(party), 0))
			for range 300 {
				n := r.Int64N(size + 1)
				ctx, cancel := context.WithCancel(t.Context())
				if r.IntN(4) == 0 {
					go cancel()
				}
				taken := r.IntN(4) == 0 && s.TryAcquire(n) || s.Acquire(ctx, n) == nil
				if !taken && ctx.Err() == nil {
					cancel()
					return errors.New("an Acquire failed under a live context")
				}
				if cancel(); taken {
					if inUse.Add(n) > size {
						return errors.New("overdrawn")
					}
					if n > size/2 {
						exclusive++
					}
					runtime.Gosched()
					inUse.Add(-n)
					s.Release(n)
				}
			}
			return nil
		})
		expectFree(t, w.At(0), size)
	})
}

func TestPermitsGoInOrderOfArrivalAcrossProcesses(t *testing.T) {
	settest.Each(t, opener, func(t *testing.T, w world) {
		settest.Check(t, w.At(0).Acquire(t.Context(), size))
		var waiters []<-chan error
		for party := range 9 {
			waiters = append(waiters, queue(t.Context(), t, w.At(party+1), size))
		}
		for party, waiter := range waiters {
			w.At(party).Release(size)
			settest.Expect(t, waiter)
		}
	})
}

func TestOrderOfArrivalOutlastsARepair(t *testing.T) {
	seg, set := settest.Segment(t)
	w := open(t, set)
	settest.Check(t, w.Acquire(t.Context(), size))
	low, err := set.Acquire(sema.Goroutine)
	settest.Check(t, err)
	first := queue(t.Context(), t, w, size)
	second := queue(t.Context(), t, w.With(low), size)
	settest.MakeRepairsDue(t, seg)
	seg.Recover()
	for _, waiter := range []<-chan error{first, second} {
		w.Release(size)
		settest.Expect(t, waiter)
	}
}

func TestSmallRequestsCannotStarveALargeOne(t *testing.T) {
	settest.Each(t, opener, func(t *testing.T, w world) {
		settest.Check(t, w.At(0).Acquire(t.Context(), 1))
		large := queue(t.Context(), t, w.At(1), size)
		small := queue(t.Context(), t, w.At(2), 1)
		if w.At(0).TryAcquire(1) {
			t.Fatal("a try passed the queue")
		}
		w.At(0).Release(1)
		settest.Expect(t, large)
		if got := observe.Read(w.At(0)); got.Capacity != size || got.Taken != size || *got.Permits != (observe.Permits{Waiters: 1, Waits: 2}) {
			t.Errorf("the figures are %+v", got)
		}
		w.At(1).Release(size)
		settest.Expect(t, small)
	})
}

func TestCancelledRequestLetsThoseBehindItThrough(t *testing.T) {
	settest.Each(t, opener, func(t *testing.T, w world) {
		settest.Check(t, w.At(0).Acquire(t.Context(), 1))
		ctx, cancel := context.WithCancel(t.Context())
		large := queue(ctx, t, w.At(1), size)
		first, second := queue(t.Context(), t, w.At(2), 4), queue(t.Context(), t, w.At(0), 4)
		cancel()
		settest.Expect(t, large, context.Canceled)
		settest.Expect(t, first)
		settest.Expect(t, second)
		if w.At(0).Acquire(ctx, 1) == nil {
			t.Error("a dead context took a permit")
		}
		expectFree(t, w.At(1), 1)
	})
}

// An ending reports that it has ended from the second time that it is asked.
type ending struct {
	context.Context
	asked bool
}

func (e *ending) Err() error {
	if !e.asked {
		e.asked = true
		return nil
	}
	return context.Canceled
}

func TestContextThatEndsDuringAGrantOutranksIt(t *testing.T) {
	w := sema.NewWeighted(size)
	if err := w.Acquire(&ending{Context: t.Context()}, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	expectFree(t, w, size)
}

func TestFreePermitsNeedNoSlot(t *testing.T) {
	for _, wait := range []bool{false, true} {
		takeFreePermits(t, sema.SetConfig{Slots: 1, WaitForSlots: wait})
	}
}

func takeFreePermits(t *testing.T, cfg sema.SetConfig) {
	set, err := sema.NewSet(cfg)
	settest.Check(t, err)
	defer set.Close()
	_, err = set.Acquire(sema.Auto)
	settest.Check(t, err)
	w := open(t, set)
	settest.Together(t, size, func(int) error {
		for range 20000 {
			if err := w.Acquire(t.Context(), 1); err != nil {
				return err
			}
			if w.Release(1); !w.TryAcquire(1) {
				return errors.New("a free permit was refused")
			}
			w.Release(1)
		}
		return nil
	})
}

func TestRequestForMoreThanThereAreHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := sema.NewWeighted(size)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		doomed := settest.Go(func() error { return w.Acquire(ctx, size+1) })
		synctest.Wait()
		expectFree(t, w, size)
		settest.Expect(t, doomed, context.DeadlineExceeded)
	})
}

func TestSumsOfPermitsWrap(t *testing.T) {
	w := sema.NewWeighted(math.MaxInt64)
	for range 5 {
		expectFree(t, w, math.MaxInt64)
	}
}

func wantPanic(t *testing.T, text string, f func()) {
	t.Helper()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, text) {
			t.Errorf("got panic %q, want %q", got, text)
		}
	}()
	f()
}

func TestMisuseOfPermitsPanicsAndChangesNothing(t *testing.T) {
	seg, set := settest.Segment(t)
	w, other := open(t, set), open(t, settest.Attach(t, seg))
	settest.Check(t, w.Acquire(t.Context(), 2))
	wantPanic(t, "more permits than", func() { w.Release(3) })
	wantPanic(t, "more permits than", func() { other.Release(1) })
	wantPanic(t, "negative", func() { w.Release(-1) })
	wantPanic(t, "negative", func() { w.TryAcquire(-1) })
	wantPanic(t, "negative", func() { _ = w.Acquire(t.Context(), -1) })
	wantPanic(t, "below zero", func() { sema.NewWeighted(-1) })
	other.Release(0)
	expectFree(t, other, size-2)
}

func TestOpenerWithAnotherNumberOfPermitsIsRefused(t *testing.T) {
	seg, set := settest.Segment(t)
	open(t, set)
	if _, err := sema.OpenWeighted(settest.Attach(t, seg), "permits", size+1); !errors.Is(err, shm.ErrMismatch) {
		t.Errorf("got %v", err)
	}
}

// user takes three permits, and then waits for all.
var user = peertest.Register("user", func(seg *shm.Segment, _ []string) error {
	set, err := settest.Open(seg)
	if err != nil {
		return err
	}
	w, err := opener(set)
	if err != nil {
		return err
	}
	return errors.Join(w.Acquire(context.Background(), 3), w.Acquire(context.Background(), size))
})

func TestKilledProcessesPermitsAndPlaceReturnExactly(t *testing.T) {
	seg, set := settest.Segment(t)
	w := open(t, set)
	settest.Check(t, w.Acquire(t.Context(), 2))
	const deaths = 5
	for range deaths {
		child := peertest.Start(t, seg, user)
		awaitWaiters(t, w, 1)
		behind := queue(t.Context(), t, w, size-2)
		child.Kill()
		settest.Expect(t, behind)
		w.Release(size - 2)
		expectFree(t, w, size-2)
	}
	if got := figures(w).Reclaimed; got != 3*deaths {
		t.Errorf("%d permits count as reclaimed", got)
	}
}

func TestClosedProcessesPermitsReturnExactly(t *testing.T) {
	for _, what := range []string{"set", "segment"} {
		t.Run(what, func(t *testing.T) {
			seg, set := settest.Segment(t)
			peer := peertest.Attach(t, seg)
			peersSet, err := settest.Open(peer)
			settest.Check(t, err)
			stays, goes := open(t, set), open(t, peersSet)
			settest.Check(t, errors.Join(stays.Acquire(t.Context(), 1), goes.Acquire(t.Context(), 4)))
			waiter := queue(t.Context(), t, goes, size)
			settest.Check(t, map[string]func() error{"set": peersSet.Close, "segment": peer.Close}[what]())
			settest.Expect(t, waiter, sema.ErrClosed)
			expectFree(t, stays, size-1)
			goes.Release(4)
			if err := goes.Acquire(t.Context(), 1); !errors.Is(err, sema.ErrClosed) || goes.TryAcquire(1) {
				t.Errorf("a closed handle's Acquire returned %v", err)
			}
			expectFree(t, stays, size-1)
		})
	}
}

func TestHandleOfAClosedSetCannotReleaseItsSuccessorsPermits(t *testing.T) {
	seg, set := settest.Segment(t)
	old := open(t, set)
	settest.Check(t, errors.Join(old.Acquire(t.Context(), 4), set.Close()))
	set, err := settest.Open(seg)
	settest.Check(t, err)
	w := open(t, set)
	settest.Check(t, w.Acquire(t.Context(), 6))
	old.Release(4)
	if old.TryAcquire(1) {
		t.Error("the closed handle took a permit")
	}
	expectFree(t, w, size-6)
}

func TestPermitsInSteadyStateAllocateNothing(t *testing.T) {
	settest.Each(t, opener, func(t *testing.T, w world) {
		s, ctx := w.At(0), t.Context()
		if n := testing.AllocsPerRun(100, func() {
			settest.Check(t, s.Acquire(ctx, size))
			s.Release(size)
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestDamagedPermitsNeverFaultOrSpin(t *testing.T) {
	settest.Damage(t, "permits", sema.WeightedSize(settest.Slots), func(set *sema.Set) (func(context.Context), error) {
		w := open(t, set)
		return func(ctx context.Context) {
			defer func() {
				// Damage under a holder looks like misuse. Any other panic is a fault.
				if value := recover(); value != nil && !strings.HasPrefix(value.(string), "sema: ") {
					panic(value)
				}
			}()
			if w.Acquire(ctx, size) == nil {
				w.Release(size)
			}
		}, nil
	})
}

func BenchmarkUncontended(b *testing.B) {
	_, set := settest.Segment(b)
	w, ctx := open(b, set), b.Context()
	for b.Loop() && w.Acquire(ctx, 1) == nil {
		w.Release(1)
	}
}
