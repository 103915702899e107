package group_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestItemCancelledBeforeItIsTakenNeverRuns(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		first := s.lead()
		ctx, cancel := context.WithCancel(t.Context())
		quitters := s.queue(ctx, 2)
		stayer := submit(t.Context(), s.At(0), 3)
		settest.AwaitAsleep(t, s.Set(0), 3)
		cancel()
		for _, result := range append(quitters, submit(ctx, s.At(0), 4)) {
			if err := settest.Receive(t, result); !errors.Is(err, context.Canceled) || errors.Is(err, group.ErrOutcomeUnknown) {
				t.Errorf("got %v, want the context's error alone", err)
			}
		}
		s.succeed()
		s.expect(3)
		s.succeed()
		settest.Expect(t, first)
		settest.Expect(t, stayer)
	})
}

func TestCancellingATakenItemLeavesItsOutcomeUnknown(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		first := s.lead()
		ctx, cancel := context.WithCancel(t.Context())
		members := s.queue(ctx, 2)
		s.succeed()
		s.expect(1, 2)
		cancel()

		// The follower returns at once. The leader finishes, and has the result.
		var follower error
		leader := members[0]
		select {
		case follower = <-members[0]:
			leader = members[1]
		case follower = <-members[1]:
		}
		if !errors.Is(follower, group.ErrOutcomeUnknown) || !errors.Is(follower, context.Canceled) {
			t.Errorf("the follower got %v, want an unknown outcome and its cause", follower)
		}
		// This may borrow the slot whose item the leader still has.
		next := submit(t.Context(), s.At(2), 3)
		settest.AwaitAsleep(t, s.Set(0), 1)
		s.endings <- func() error { return errDisk }
		s.expect(3)
		s.succeed()
		settest.Expect(t, first)
		settest.Expect(t, leader, errDisk)
		settest.Expect(t, next)
	})
}

func TestLeaderCancelledInEnterHandsOver(t *testing.T) {
	var block atomic.Bool
	entered := make(chan struct{})
	var holds atomic.Int32
	scripted(t, group.Config[int]{
		Enter: func(ctx context.Context, _ *sema.Slot) error {
			if block.Swap(false) {
				entered <- struct{}{}
				<-ctx.Done()
				return ctx.Err()
			}
			holds.Add(1)
			return nil
		},
		Exit: func() { holds.Add(-1) },
	}, func(t *testing.T, s *script) {
		block.Store(true)
		ctx, cancel := context.WithCancel(t.Context())
		leader := submit(ctx, s.At(0), 0)
		settest.Receive(t, entered)
		followers := s.queue(t.Context(), 3)
		cancel()
		s.expect(1, 2, 3)
		settest.Expect(t, leader, context.Canceled)
		during := holds.Load()
		s.succeed()
		expectAll(t, followers)
		if after := holds.Load(); during != 1 || after != 0 {
			t.Errorf("Enter was ahead of Exit by %d during the batch and %d after it, want 1 and 0", during, after)
		}
	})
}

func TestCloseEndsQueuedCallsAndWaitsForTheBatch(t *testing.T) {
	_, set := settest.Segment(t)
	s := newScript(t)
	g, err := opener(group.Config[int]{Run: s.run})(set)
	settest.Check(t, err)
	leader := submit(t.Context(), g, 0)
	s.expect(0)
	queued := submit(t.Context(), g, 1)
	settest.AwaitAsleep(t, set, 1)
	closed := settest.Go(set.Close)
	settest.Expect(t, queued, group.ErrClosed)
	s.succeed()
	settest.Expect(t, leader)
	settest.Expect(t, closed)
	settest.Expect(t, submit(t.Context(), g, 2), group.ErrClosed)
}
