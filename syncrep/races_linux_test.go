//go:build pausepoints

package syncrep

import (
	"testing"

	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestAdvanceDuringEnqueueIsNotMissed(t *testing.T) {
	for _, point := range []string{"queue.enqueue.unreached", "queue.enqueue.published"} {
		eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
			settest.Meanwhile(t, point, func() { wantError(t, advancer.Advance(1)) })
			watch(waiters.Enqueue(background, 1)).wantReleased(t)
		})
	}
}

func TestCloseDuringEnqueueIsNotMissed(t *testing.T) {
	for _, point := range []string{"queue.enqueue.unreached", "queue.enqueue.published"} {
		eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
			settest.Meanwhile(t, point, func() { advancer.CloseWithError(nil) })
			wantError(t, receive(t, settest.Go(func() error { return waiters.Wait(background, 1) })), ErrClosed)
		})
	}
}

func TestListEmptiedDuringEnqueueIsNotMissed(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		settest.Meanwhile(t, "queue.enqueue.unreached", func() { wantError(t, senders.Configure(background, Config{})) })
		commit(commits, 1).wantReleased(t)
	})
}

func TestReleaseDuringCancelWins(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		w := watch(waiters.Enqueue(background, 1))
		settest.Meanwhile(t, "queue.cancel.entered", func() { wantError(t, advancer.Advance(1)) })
		wantError(t, w.Wait(cancelled))
	})
}

func TestAdvanceFailsOnceASecondCloseHasReturned(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		settest.Meanwhile(t, "queue.close.claimed", func() {
			advancer.CloseWithError(nil)
			wantError(t, advancer.Advance(1), ErrClosed)
		})
		waiters.CloseWithError(nil)
	})
}

func TestPositionsFromAnEarlierConfigReleaseNothing(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby := join(senders, "s1")
		settest.Meanwhile(t, "primary.release.computed", func() { wantError(t, commits.Configure(background, config("s2"))) })
		report(t, standby, 10)
		wantFlushed(t, commits, 0)
	})
}

func TestReplyOfADisplacedStandbyReleasesNothing(t *testing.T) {
	eachPrimary(t, "s3", func(t *testing.T, commits, senders *Primary) {
		first, second := must(senders.Connect(background, "s1")), join(senders, "s2")
		report(t, first, 5)
		report(t, second, 5)
		settest.Meanwhile(t, "primary.held.listed", func() {
			first.CaughtUp()
			wantError(t, second.Report(cancelled, at(10)))
		})
		wantError(t, commits.Configure(background, config("s1, s2")))
		wantFlushed(t, commits, 5)
	})
}

func TestWaitersAreWokenAfterTheLockIsDropped(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, w := join(senders, "s1"), commit(commits, 1)
		settest.Meanwhile(t, "batch.flush.entered", func() {
			free := commits.view.Core.lock.TryLock(waiterClass)
			if free {
				commits.view.Core.unlock()
			}
			if want := changesUnderTest&primitive.WakeAfterUnlock != 0; free != want {
				t.Errorf("the lock is free during the wakes: %v, want %v", free, want)
			}
		})
		report(t, standby, 1)
		w.wantReleased(t)
	})
}

func TestCancelledWaitIsUnlinkedThoughTheLockIsBusy(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, holder *Queue) {
		ticket, q := must(waiters.Enqueue(background, 9)), holder.view.Core
		if !q.lock.TryLock(senderClass) {
			t.Fatal("the lock is busy")
		}
		ticket.Cancel()
		q.unlock()
		if head := q.levels[0].head; head != 0 {
			t.Errorf("entry %d is still linked", head-1)
		}
	})
}

func TestSlotOfAKilledWaiterIsReusedBeforeItsQueueIsRepaired(t *testing.T) {
	seg := newSegment(t)
	set := openSet(seg)
	p := underTest(OpenPrimary(background, set, regionName, config("s1")))
	standby, patient := join(p, "s1"), commit(p, 2)
	child := start(t, seg, committerRole, "1")
	for {
		if _, err := set.Acquire(sema.Goroutine); err != nil {
			break // only the child's slot will be free
		}
	}
	successor := make(chan waiter, 1)
	settest.Meanwhile(t, "repair.region.done", func() {
		w := commit(p, 3)
		// Now, or the queue's repair would mend the links first.
		if err := standby.Report(background, at(3)); err != nil {
			t.Error(err)
		}
		successor <- w
	})
	child.Kill()
	seg.Recover()
	receive(t, successor).wantReleased(t)
	patient.wantReleased(t)
	report(t, standby, 4) // fails if the queue is broken
}
