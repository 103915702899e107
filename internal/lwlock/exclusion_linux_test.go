package lwlock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const (
	contenders = 12
	turns      = 300
)

// contend writes and reads in turn, yielding under the lock. Every other wait
// races its cancellation, and is made again if it loses.
func (g *guarded) contend() error {
	torn := false
	steps := map[mode]func(){
		exclusive: func() { g.left++; runtime.Gosched(); g.right++; torn = torn || g.left != g.right },
		shared:    func() { left := g.left; runtime.Gosched(); torn = torn || left != g.right },
	}
	for turn := range turns {
		for _, m := range modes {
			ctx, cancel := context.WithCancel(context.Background())
			if turn%2 == 0 {
				go cancel()
			}
			err := g.with(ctx, m, steps[m])
			cancel()
			if errors.Is(err, context.Canceled) {
				err = g.with(context.Background(), m, steps[m])
			}
			if err != nil {
				return err
			}
		}
	}
	if torn {
		return errors.New("a holder saw another's write under way")
	}
	return nil
}

func (g *guarded) expectWrites(t *testing.T, want uint64) {
	t.Helper()
	if g.left != want {
		t.Errorf("%d writes took effect, want %d", g.left, want)
	}
	if got := g.Lock.Figures(exclusive.class(), "").Acquired; got != want {
		t.Errorf("%d exclusive holds were counted, want %d", got, want)
	}
}

func TestMutualExclusion(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		settest.Together(t, contenders, func(party int) error { return w.At(party).contend() })
		w.At(0).expectWrites(t, contenders*turns)
	})
}

var contender = peertest.Register("contender", func(seg *shm.Segment, _ []string) error {
	g, err := openIn(seg)
	if err != nil {
		return err
	}
	first, second := settest.Go(g.contend), settest.Go(g.contend)
	return errors.Join(<-first, <-second)
})

func openIn(seg *shm.Segment) (*guarded, error) {
	set, err := settest.Open(seg)
	if err != nil {
		return nil, err
	}
	return open(set)
}

func newShared(t *testing.T) (*shm.Segment, *sema.Set, *guarded) {
	seg, set := settest.Segment(t)
	g, err := open(set)
	settest.Check(t, err)
	return seg, set, g
}

func TestMutualExclusionAcrossProcesses(t *testing.T) {
	seg, set, g := newShared(t)
	release := g.hold(t, exclusive)
	var children []*peertest.Child
	for range 3 {
		children = append(children, peertest.Start(t, seg, contender))
	}
	settest.AwaitAsleep(t, set, 6)
	g.left, g.right = 1, 1 // this hold's write
	release()
	for _, child := range children {
		child.Wait()
	}
	g.expectWrites(t, 1+6*turns)
}

func TestReadersShareTheLockAndTryLockNeverWaits(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		first, second := w.At(0).hold(t, shared), w.At(1).hold(t, shared)
		for _, release := range []func(){first, second} {
			if w.At(2).TryLock(0) || w.At(2).TryLockSoon(0) {
				t.Fatal("took the lock from a reader")
			}
			release()
		}
		if !w.At(2).TryLock(0) || w.At(0).TryLockSoon(0) {
			t.Fatal("want the first try alone to take the free lock")
		}
	})
}

func TestReleaseWakesAllReadersInOneBatch(t *testing.T) {
	const readers = 100
	settest.Each(t, open, func(t *testing.T, w world) {
		release := w.At(0).hold(t, exclusive)
		var results []<-chan error
		for party := range readers {
			results = append(results, w.At(party).pass(t.Context(), shared))
		}
		settest.AwaitAsleep(t, w.Set(0), readers)
		release()
		for _, result := range results {
			settest.Expect(t, result)
		}
		if batches := observe.Read(w.Set(0)).Waits.BatchSizes; batches.Count() != 1 {
			t.Errorf("%d batches woke %d sleepers, want one batch", batches.Count(), batches.Sum)
		}
		got := fmt.Sprint(w.At(1).Lock.Figures(shared.class(), "shared"), w.At(1).Lock.Figures(exclusive.class(), "exclusive"))
		if want := "{shared 100 100} {exclusive 1 0}"; got != want {
			t.Errorf("acquired and blocked: got %s, want %s", got, want)
		}
	})
}

func TestDeferredWorkIsDoneBeforeTheNextHold(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		g := w.At(0)
		expect := func(when string, want lwlock.Work) {
			t.Helper()
			if got := lwlock.Work(g.workDone.Swap(0)); got != want {
				t.Errorf("%s: did work %b, want %b", when, got, want)
			}
		}
		g.Defer(lwlock.Routine)
		expect("lock free", lwlock.Routine)

		release := w.At(1).hold(t, exclusive)
		g.Defer(lwlock.Routine)
		g.Defer(lwlock.Repair)
		expect("under a writer", 0)
		release()
		expect("after the writer", lwlock.Routine|lwlock.Repair)

		for _, next := range modes {
			release = w.At(1).hold(t, shared)
			g.Defer(lwlock.Repair)
			expect("under a reader", 0)
			release()
			settest.Check(t, w.At(2).with(t.Context(), next, func() { expect("next hold", lwlock.Repair) }))
		}
	})
}

func TestDamagedLockNeverFaultsOrSpins(t *testing.T) {
	settest.Damage(t, "lock", primitive.Size(settest.Slots, new(guarded)), func(set *sema.Set) (func(context.Context), error) {
		g, err := open(set)
		return func(ctx context.Context) {
			_ = g.with(ctx, shared, runtime.Gosched)
			_ = g.with(ctx, exclusive, runtime.Gosched)
			g.Defer(lwlock.Routine)
		}, err
	})
}
