package procarray_test

import (
	"context"
	"errors"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

func TestUncontendedCommitNeitherAllocatesNorWakes(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		ctx, p := t.Context(), join(t, w.At(0))
		begin(t, w.At(1)) // so that the snapshot has a list
		var snap procarray.Snapshot
		transact := func() {
			settest.Check(t, p.Snapshot(ctx, &snap))
			_, err := p.ID(ctx)
			settest.Check(t, err)
			settest.Check(t, p.Commit(ctx))
		}
		transact()
		if n := testing.AllocsPerRun(200, transact); n != 0 && !hook.Race {
			t.Errorf("%v allocations per transaction", n)
		}
		figures := observe.Read(w.Set(0))
		if n := figures.Waits.BatchSizes.Sum; n != 0 {
			t.Errorf("%d wakes", n)
		}
		if k := figures.Kernel; k != nil && k.RingCalls+k.FutexCalls != 0 {
			t.Errorf("system calls: %+v", k.Stats)
		}
	})
}

func TestBusyLockEndsAllCommitsUnderOneHold(t *testing.T) {
	const members = 100
	settest.Each(t, open, func(t *testing.T, w world) {
		release := holdShared(t, w.At(0))
		settest.Expect(t, commit(t.Context(), join(t, w.At(1)))) // no ID, so no lock
		var results []<-chan error
		for party := range members {
			p, _ := begin(t, w.At(party))
			results = append(results, commit(t.Context(), p))
		}
		settest.AwaitAsleep(t, w.Set(0), members)
		release()
		for _, result := range results {
			settest.Expect(t, result)
		}
		if groups, holds := observe.Read(w.At(0)).GroupSizes, observe.Read(w.At(0)).Locks[1].Acquired; groups.Sum != members || holds != 1 {
			t.Errorf("%d commits went through groups under %d holds, want %d and 1", groups.Sum, holds, members)
		}
		expectOldest(t, w.At(0), members+1)
	})
}

// Of each style's members one leads, and waits for the lock; the others follow.
func TestLockAndGroupWaitsLeaveTokensAlone(t *testing.T) {
	const members = 3
	settest.EachFixed(t, open, func(t *testing.T, w world) {
		for _, style := range []sema.Sleep{sema.Goroutine, sema.Thread} {
			release := holdShared(t, w.At(0))
			slots := make([]*sema.Slot, members)
			var results []<-chan error
			for party := range slots {
				slot, err := w.Set(party).Acquire(style)
				settest.Check(t, err)
				slots[party] = slot
				settest.Check(t, w.Set(0).Post(slot.ID()))
				p, _ := begin(t, w.At(party).With(slot))
				results = append(results, commit(t.Context(), p))
			}
			settest.AwaitAsleep(t, w.Set(0), members)
			for _, slot := range slots {
				settest.Check(t, w.Set(0).Post(slot.ID()))
			}
			settest.AwaitAsleep(t, w.Set(0), members) // a token ends neither wait
			release()
			for party, slot := range slots {
				settest.Expect(t, results[party])
				tokens := 0
				for slot.TryWait() {
					tokens++
				}
				if tokens != 2 {
					t.Errorf("style %d: member %d has %d tokens, want 2", style, party, tokens)
				}
			}
		}
	})
}

func TestCancelledCommitMustBeFinished(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		p, id := begin(t, w.At(0))
		release := holdShared(t, w.At(1))
		ctx, cancel := context.WithCancel(t.Context())
		result := commit(ctx, p)
		settest.AwaitAsleep(t, w.Set(0), 1)
		cancel()
		settest.Expect(t, result, context.Canceled)
		release()
		_, err := p.ID(t.Context())
		if !errors.Is(err, procarray.ErrEnding) || !errors.Is(p.Snapshot(t.Context(), new(procarray.Snapshot)), procarray.ErrEnding) {
			t.Errorf("the member carried on with its commit unfinished: %v", err)
		}
		settest.Check(t, p.Commit(t.Context()))
		expectRunning(t, w.At(1), id, false)
	})
}
