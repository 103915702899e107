package procarray_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func wait(ctx context.Context, a *procarray.Array, id procarray.ID) <-chan error {
	return settest.Go(func() error { return a.Wait(ctx, id) })
}

func TestWaitEndsHoweverTheTransactionDoes(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		for _, end := range []func(*procarray.Proc){
			func(p *procarray.Proc) { settest.Check(t, p.Commit(t.Context())) },
			func(p *procarray.Proc) { settest.Check(t, p.Abort(t.Context())) },
			(*procarray.Proc).Leave,
			func(p *procarray.Proc) { // through the group
				release := holdShared(t, w.At(0))
				result := commit(t.Context(), p)
				settest.AwaitAsleep(t, w.Set(0), 3)
				release()
				settest.Expect(t, result)
			},
		} {
			p, id := begin(t, w.At(0))
			first, second := wait(t.Context(), w.At(1), id), wait(t.Context(), w.At(2), id)
			settest.AwaitAsleep(t, w.Set(0), 2)
			end(p)
			settest.Expect(t, first)
			settest.Expect(t, second)
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			settest.Check(t, w.At(1).Wait(ended, id))
		}
	})
}

func TestCommitWakesNoWaiterForAnotherID(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		const owners, each = 40, 3
		var procs []*procarray.Proc
		var results []<-chan error
		for party := range owners {
			p, id := begin(t, w.At(party))
			procs = append(procs, p)
			for i := range each {
				results = append(results, wait(t.Context(), w.At(i), id))
			}
		}
		for left, i := range rand.New(rand.NewPCG(1, 0)).Perm(owners) {
			settest.AwaitAsleep(t, w.Set(0), (owners-left)*each)
			settest.AwaitWaiters(t, w.At(0), (owners-left)*each)
			before := observe.Read(w.Set(0)).Waits.BatchSizes.Sum
			settest.Check(t, procs[i].Commit(t.Context()))
			if woken := observe.Read(w.Set(0)).Waits.BatchSizes.Sum - before; woken > each {
				t.Fatalf("a commit with %d waiters woke %d", each, woken)
			}
			for _, result := range results[i*each:][:each] {
				settest.Expect(t, result)
			}
		}
	})
}

func TestWaitOutlastsADeadMemberUntilItIsResolved(t *testing.T) {
	seg, set := settest.Segment(t)
	r := newResolver()
	a := openWith(t, set, r.resolve)
	child := peertest.Start(t, seg, idler)
	child.Expect("1 <nil>")
	early := wait(t.Context(), a, 1)
	settest.AwaitAsleep(t, set, 1)
	child.Kill()
	r.expect(t, 1)
	late := wait(t.Context(), a, 1)
	settest.AwaitAsleep(t, set, 2)
	if got := inspect.Of(a); got.Waiters != 2 {
		t.Errorf("the report is %+v", got)
	}
	r.answers <- nil
	settest.Expect(t, early)
	settest.Expect(t, late)
}

func TestBreakingTheArrayEndsEveryWait(t *testing.T) {
	seg, set := settest.Segment(t)
	r := newResolver()
	a := openWith(t, set, r.resolve)
	_, live := begin(t, a)
	doubted := abandon(t, seg, 1)[0]
	r.expect(t, doubted)
	results := []<-chan error{wait(t.Context(), a, live), wait(t.Context(), a, doubted)}
	settest.AwaitAsleep(t, set, 2)
	r.answers <- errors.New("the log is gone")
	for _, result := range results {
		settest.Expect(t, result, procarray.ErrBroken)
	}
	settest.Expect(t, wait(t.Context(), a, live), procarray.ErrBroken)
}

func TestWaitThatCouldNeverEndIsRefused(t *testing.T) {
	settest.EachFixed(t, open, func(t *testing.T, w world) {
		slot, err := w.Set(0).Acquire(sema.Auto)
		settest.Check(t, err)
		own := w.At(0).With(slot)
		p, id := begin(t, own)
		for _, unassigned := range []procarray.ID{0, id + 1, ^procarray.ID(0)} {
			settest.Expect(t, wait(t.Context(), w.At(1), unassigned), procarray.ErrNotAssigned)
		}
		settest.Expect(t, wait(t.Context(), own, id), procarray.ErrOwnTransaction)
		settest.AwaitWaiters(t, own, 0)

		// A member may wait for another on its own slot, and then goes on.
		other, next := begin(t, w.At(1))
		result := wait(t.Context(), own, next)
		settest.AwaitAsleep(t, w.Set(0), 1)
		settest.Check(t, other.Commit(t.Context()))
		settest.Expect(t, result)
		settest.Check(t, p.Commit(t.Context()))
		settest.Check(t, own.Wait(t.Context(), id))
	})
}

func TestClosingTheSetEndsAWait(t *testing.T) {
	settest.EachFixed(t, open, func(t *testing.T, w world) {
		_, id := begin(t, w.At(1))
		result := wait(t.Context(), w.At(0), id)
		settest.AwaitAsleep(t, w.Set(0), 1)
		settest.Check(t, w.Set(0).Close())
		settest.Expect(t, result, procarray.ErrClosed)
		settest.Expect(t, wait(t.Context(), w.At(0), id), procarray.ErrClosed)
	})
}

// Waiters share a few IDs, and most give up, so every place in a ring is left by some.
func TestCancelledWaitsStrandNoOther(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		const waiters = 90
		r := rand.New(rand.NewPCG(2, 0))
		var procs [20]*procarray.Proc
		var ids [len(procs)]procarray.ID
		for i := range procs {
			procs[i], ids[i] = begin(t, w.At(i))
		}
		var results [waiters]<-chan error
		var cancels [waiters]context.CancelFunc
		start := func(i int) {
			ctx, cancel := context.WithCancel(t.Context())
			results[i], cancels[i] = wait(ctx, w.At(i), ids[r.IntN(len(ids))]), cancel
		}
		for i := range waiters {
			start(i)
		}
		for range 500 {
			i := r.IntN(waiters)
			cancels[i]()
			settest.Expect(t, results[i], context.Canceled)
			start(i)
		}
		settest.AwaitAsleep(t, w.Set(0), waiters)
		for _, p := range procs {
			settest.Check(t, p.Commit(t.Context()))
		}
		for _, result := range results {
			settest.Expect(t, result)
		}
	})
}

func TestWaitAllocatesNothing(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		ctx, p, ids, results := t.Context(), join(t, w.At(0)), make(chan procarray.ID), make(chan error)
		defer close(ids)
		go func() {
			for id := range ids {
				results <- w.At(1).Wait(ctx, id)
			}
		}()
		round := func() {
			id, err := p.ID(ctx)
			settest.Check(t, err)
			for ids <- id; !procarray.HasListedWaiter(w.At(0)); {
				runtime.Gosched()
			}
			settest.Check(t, errors.Join(p.Commit(ctx), <-results))
		}
		for range 20 {
			round()
		}
		if n := testing.AllocsPerRun(50, round); n != 0 && !hook.Race {
			t.Errorf("%v allocations for each wait", n)
		}
	})
}

// Each party takes a row as a first updater does, so a wait that ends early lets two have it.
func TestWaitOrdersTheHoldersOfARow(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		const parties, rounds = 8, 300
		var holder atomic.Uint64
		updates := 0
		settest.Together(t, parties, func(party int) error {
			ctx, a := t.Context(), w.At(party)
			p, err := a.Join(ctx)
			for i := 0; i < rounds && err == nil; i++ {
				id, _ := p.ID(ctx) // Commit fails too if this does
				if last := holder.Swap(uint64(id)); last != 0 {
					err = a.Wait(ctx, procarray.ID(last))
				}
				seen := updates
				runtime.Gosched()
				updates = seen + 1
				err = errors.Join(err, p.Commit(ctx))
			}
			return err
		})
		if updates != parties*rounds {
			t.Errorf("%d updates of %d are left", updates, parties*rounds)
		}
	})
}

func TestReleasedSnapshotHoldsNothingBack(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		old, first := begin(t, w.At(0))
		reader, own := begin(t, w.At(1))
		var snap procarray.Snapshot
		settest.Check(t, errors.Join(reader.Snapshot(t.Context(), &snap), old.Commit(t.Context())))
		expectOldest(t, w.At(2), first)
		reader.ReleaseSnapshot()
		expectOldest(t, w.At(2), own)
		if expectRunning(t, w.At(2), own, true); snap.Visible(first) {
			t.Error("the released snapshot has changed")
		}
	})
}

func TestSnapshotAfterAReleaseHoldsAgain(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		writer, id := begin(t, w.At(0))
		reader, snap := join(t, w.At(1)), new(procarray.Snapshot)
		settest.Check(t, reader.Snapshot(t.Context(), snap))
		reader.ReleaseSnapshot()
		settest.Check(t, reader.Snapshot(t.Context(), snap)) // which copies nothing
		settest.Check(t, writer.Commit(t.Context()))
		expectOldest(t, w.At(2), id)
	})
}

func TestReleaseAfterLeaveSparesTheSlotsNextMember(t *testing.T) {
	_, set, a := newShared(t)
	slot, err := set.Acquire(sema.Auto)
	settest.Check(t, err)
	gone := join(t, a.With(slot))
	gone.Leave()
	writer, id := begin(t, a)
	var snap procarray.Snapshot
	settest.Check(t, errors.Join(join(t, a.With(slot)).Snapshot(t.Context(), &snap), writer.Commit(t.Context())))
	gone.ReleaseSnapshot()
	if expectOldest(t, a, id); snap.Visible(id) {
		t.Errorf("the snapshot has %v running", slices.Collect(snap.Running()))
	}
}

var sleeper = peertest.Register("sleeper", func(seg *shm.Segment, _ []string) error {
	a, err := openIn(seg)
	if err != nil {
		return err
	}
	return a.Wait(context.Background(), 1)
})

func TestDeadWaiterIsNotCountedForItsSlotsNextOwner(t *testing.T) {
	seg, set, a := newShared(t)
	p, _ := begin(t, a)
	child := peertest.Start(t, seg, sleeper)
	settest.AwaitAsleep(t, set, 1)
	child.Kill()
	seg.Recover()
	for range settest.Slots - 1 {
		join(t, a)
	}
	if waiters := observe.Read(a).Waiters; len(waiters) != 0 {
		t.Errorf("%v wait", waiters)
	}
	settest.Check(t, p.Commit(t.Context()))
}
