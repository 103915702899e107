package syncrep

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// numbered returns a cause that keeps its identity in a segment.
func numbered(n int) error { return &shm.PeerError{Code: int32(n), Text: fmt.Sprint("cause ", n)} }

func wantPosition(t failer, source interface{ Position() Position }, want Position) {
	t.Helper()
	if got := source.Position(); got != want {
		t.Fatalf("the position is %d, want %d", got, want)
	}
}

func TestFailEndsPresentWaitsAndStaysOpen(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
		wantError(t, leader.Advance(2))
		listed, heaped := watch(waiters.Enqueue(background, ^Position(0))), watch(waiters.Enqueue(background, 3))
		wantError(t, leader.Fail(cancelled, fmt.Errorf("deposed: %w", syscall.EIO)))
		later := watch(waiters.Enqueue(background, 3))
		later.wantWaiting(t)
		wantPosition(t, waiters, 2)
		wantError(t, leader.Advance(3))

		later.wantReleased(t)
		listed.wantReleased(t, ErrFailed, syscall.EIO)
		if err := heaped.Wait(background); errors.Is(err, ErrClosed) || fmt.Sprint(err) != "syncrep: wait failed: deposed: input/output error" {
			t.Fatalf("got error %v", err)
		}
	})
}

func TestEachWaiterGetsTheCauseOfTheCallThatFailedIt(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
		var queued []waiter
		for n := range 50 {
			queued = append(queued, watch(waiters.Enqueue(background, 9)))
			wantError(t, errors.Join(leader.Fail(background, numbered(n+1)), leader.Reset(background, 1, nil)))
		}
		last := watch(waiters.Enqueue(background, 9))
		wantError(t, leader.Fail(background, nil))
		leader.CloseWithError(nil)
		for n, w := range queued {
			cause := numbered(n + 1)
			if later := 2 * (len(queued) - n); later >= keptCauses {
				cause = errForgotten
			}
			w.wantReleased(t, ErrFailed, cause)
		}
		last.wantReleased(t, ErrFailed)
	})
}

func TestResetStartsAgainFromALowerPosition(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
		served := watch(waiters.Enqueue(background, 10))
		wantError(t, leader.Advance(10))
		old := watch(waiters.Enqueue(background, 11))
		wantError(t, leader.Reset(background, 3, numbered(1)))
		if got := observe.Read(waiters).Levels[0]; got.Released != 3 || got.Depth != 0 {
			t.Fatalf("the figures are %+v", got)
		}
		wantError(t, waiters.Wait(cancelled, 3))
		fresh := watch(waiters.Enqueue(background, 4))
		fresh.wantWaiting(t)
		wantError(t, leader.Advance(4))
		fresh.wantReleased(t)

		wantError(t, leader.Advance(11))
		old.wantReleased(t, ErrFailed, numbered(1))
		served.wantReleased(t)
	})
}

func TestResetToAHigherPositionSatisfiesNoEarlierWaiter(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
		w := watch(waiters.Enqueue(background, 5))
		wantError(t, leader.Reset(background, 9, nil))
		w.wantReleased(t, ErrFailed)
		wantPosition(t, waiters, 9)
	})
}

func TestResetThatFailsChangesNothing(t *testing.T) {
	eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
		wantError(t, leader.Advance(5))
		w, unlock := watch(waiters.Enqueue(background, 6)), holdLock(t, waiters.view.Core)
		wantError(t, leader.Reset(shortly(t), 0, nil), context.DeadlineExceeded)
		unlock()
		w.wantWaiting(t)
		leader.CloseWithError(numbered(1))
		wantError(t, leader.Reset(background, 0, nil), ErrClosed, numbered(1))
		wantPosition(t, waiters, 5)
		w.wantReleased(t, ErrClosed)
	})
}

func TestFailWorksWhenWaitersHaveEverySlot(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 1}))
	defer set.Close()
	q := must(OpenQueue(set, ""))
	result := settest.Go(func() error { return q.Wait(background, 1) })
	settest.AwaitAsleep(t, set, 1)
	wantError(t, q.Fail(background, nil))
	wantError(t, receive(t, result), ErrFailed)
}

func TestFailNeedsNoSlotToWaitForABusyLock(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 1}))
	defer set.Close()
	q := must(OpenQueue(set, ""))
	ticket := must(q.Enqueue(background, 1))
	time.AfterFunc(5*time.Millisecond, holdLock(t, q.view.Core))
	wantError(t, q.Fail(background, nil))
	wantError(t, ticket.Wait(background), ErrFailed)
}

func TestFailSparesAWaitForAPositionLongReached(t *testing.T) {
	q := NewQueue()
	wantError(t, q.Advance(100))
	failing := settest.Go(func() (err error) {
		for i := 0; i < 100_000 && err == nil; i++ {
			err = q.Fail(background, nil)
		}
		return err
	})
	for len(failing) == 0 {
		wantError(t, q.Wait(background, 3))
	}
	settest.Expect(t, failing)
}
