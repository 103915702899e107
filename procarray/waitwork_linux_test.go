//go:build pausepoints

package procarray_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestWaitBesideAStoppedReaderHoldsUpNoSnapshot(t *testing.T) {
	_, _, a := newShared(t)
	_, id := begin(t, a)
	reader := join(t, a)
	release := holdShared(t, a)
	defer release()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	settest.Expect(t, wait(ctx, a, id), context.DeadlineExceeded)
	settest.Expect(t, settest.Go(func() error {
		_, err := a.InProgress(t.Context(), id)
		return errors.Join(err, reader.Snapshot(t.Context(), new(procarray.Snapshot)))
	}))
}

var lockReader = peertest.Register("reader of the lock", func(seg *shm.Segment, _ []string) error {
	a, err := openIn(seg)
	if err != nil {
		return err
	}
	return primitive.HoldShared(context.Background(), a, nil, func() { fmt.Println("holding"); select {} })
})

func TestStoppedProcessThatReadsHoldsUpNoSnapshot(t *testing.T) {
	seg, set, a := newShared(t)
	reader := join(t, a)
	// This is repaired after the array, and wakes its waiter when it is.
	repaired, err := cond.Open(set, "repaired")
	settest.Check(t, err)
	ticket, err := repaired.Prepare()
	settest.Check(t, err)
	stopped := peertest.Start(t, seg, lockReader)
	stopped.Expect("holding")
	stopped.Stop()
	settest.Expect(t, settest.Go(func() error {
		return errors.Join(ticket.Wait(t.Context()), reader.Snapshot(t.Context(), new(procarray.Snapshot)))
	}))
}

func TestWaitDoesNotHaveSnapshotsCopiedAgain(t *testing.T) {
	_, _, a := newShared(t)
	_, id := begin(t, a)
	reader, snap := join(t, a), new(procarray.Snapshot)
	settest.Check(t, reader.Snapshot(t.Context(), snap))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_ = a.Wait(ctx, id)
	defer hook.OnPoint(func(p string) {
		if p == "procarray.snapshot.listed" {
			t.Error("copied, though no transaction has ended")
		}
	})()
	settest.Check(t, reader.Snapshot(t.Context(), snap))
}

// Others' withdrawals keep the committer at deferred work.
func TestCommitDoesNotKeepItsWakesThroughOthersWork(t *testing.T) {
	_, set, a := newShared(t)
	p, id := begin(t, a)
	_, other := begin(t, a)
	const rounds = 3
	var cancels []context.CancelFunc
	var results []<-chan error
	for range rounds {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cancels, results = append(cancels, cancel), append(results, wait(ctx, a, other))
	}
	// A goroutine cannot find out for itself that it is owed a wake.
	slot, err := set.Acquire(sema.Goroutine)
	settest.Check(t, err)
	released := wait(t.Context(), a.With(slot), id)
	settest.AwaitAsleep(t, set, rounds+1)
	round := 0
	defer hook.OnPoint(func(point string) {
		if (point == "procarray.end.cleared" || point == "lock.work.taken") && round < rounds {
			cancels[round]()
			settest.Expect(t, results[round], context.Canceled)
			if round++; round == rounds {
				settest.Expect(t, released)
			}
		}
	})()
	settest.Check(t, p.Commit(t.Context()))
	if round != rounds {
		t.Error("the commit did", round, "rounds of work")
	}
}
