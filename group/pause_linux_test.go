//go:build pausepoints

package group_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestFollowerRejoinsWhileItsLeaderStillPublishes(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		g := s.At(1).With(settest.Slot(t, s.Set(1))) // so that both calls have the same slot

		// The follower arrives first, but is held up until another leads.
		reached, resumeFollower := settest.StopAt(t, "group.submit.marked", 1)
		follower := submit(t.Context(), g, 1)
		settest.Receive(t, reached)
		leader := submit(t.Context(), s.At(2), 2)
		s.expect(1, 2)
		reached, resumeLeader := settest.StopAt(t, "group.publish.next", 2)
		s.succeed()
		settest.Receive(t, reached)
		resumeFollower()
		settest.Expect(t, follower)

		again := submit(t.Context(), g, 3)
		settest.AwaitAsleep(t, s.Set(0), 1)
		resumeLeader()
		settest.Expect(t, leader)
		s.expect(3)
		s.endings <- func() error { return errDisk }
		settest.Expect(t, again, errDisk)
		s.expectWorking()
	})
}

func TestItemOfALeaderWhoseEnterFailedNeverRuns(t *testing.T) {
	var fail atomic.Bool
	scripted(t, group.Config[int]{Enter: func(context.Context, *sema.Slot) error {
		if fail.Swap(false) {
			return errDisk
		}
		return nil
	}}, func(t *testing.T, s *script) {
		fail.Store(true)
		reached, resume := settest.StopAt(t, "group.resign.vacated", 1)
		failed := submit(t.Context(), s.At(1), 1)
		settest.Receive(t, reached)
		s.expectWorking()
		resume()
		if err := settest.Receive(t, failed); !errors.Is(err, errDisk) || errors.Is(err, group.ErrOutcomeUnknown) {
			t.Errorf("got %v, want Enter's error alone", err)
		}
	})
}

func TestCancelledSuccessorPassesTheLeadOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(t)
		s.world = settest.Growing(t, opener(group.Config[int]{MaxItems: 1, Run: s.run}))
		first := s.lead()
		second := s.queue(t.Context(), 1)
		ctx, cancel := context.WithCancel(t.Context())
		successor := submit(ctx, s.At(2), 2)
		settest.AwaitAsleep(t, s.Set(0), 2)
		last := submit(t.Context(), s.At(3), 3)
		settest.AwaitAsleep(t, s.Set(0), 3)
		s.succeed()
		s.expect(1)

		// The successor has given up, but is still queued when the leader picks it.
		settest.Expect(t, first)
		reached, resume := settest.StopAt(t, "group.withdraw.read", 1)
		cancel()
		settest.Receive(t, reached)
		s.succeed()
		expectAll(t, second)
		resume()
		s.expect(3)
		s.succeed()
		settest.Expect(t, successor, context.Canceled)
		settest.Expect(t, last)
	})
}
