package group_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// errDisk is an errno, so that it still matches after crossing a segment.
const errDisk = syscall.EIO

func TestEveryMemberGetsTheLeadersFailure(t *testing.T) {
	for name, c := range map[string]struct {
		end  func() error
		want []error
	}{
		"error":            {func() error { return errDisk }, []error{errDisk}},
		"panic":            {func() error { panic("no") }, []error{group.ErrPanicked}},
		"panic with error": {func() error { panic(errDisk) }, []error{group.ErrPanicked, errDisk}},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
				first := s.lead()
				members := s.queue(t.Context(), 4)
				s.succeed()
				s.expect(1, 2, 3, 4)
				s.endings <- c.end
				settest.Expect(t, first)
				expectAll(t, members, c.want...)
				s.expectWorking()
			})
		})
	}
}

func TestLeaderThatCallsGoexitFailsItsFollowers(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		first := s.lead()
		errExited := errors.New("the goroutine exited")
		results := make(chan error, 3)
		for item := 1; item <= 3; item++ {
			go func() {
				err := errExited
				defer func() { results <- err }()
				err = s.At(item).Submit(t.Context(), item)
			}()
			settest.AwaitAsleep(t, s.Set(0), item)
		}
		s.succeed()
		s.expect(1, 2, 3)
		s.endings <- func() error { runtime.Goexit(); return nil }
		settest.Expect(t, first)
		exited := 0
		for range 3 {
			if err := settest.Receive(t, results); errors.Is(err, errExited) {
				exited++
			} else if !errors.Is(err, group.ErrPanicked) {
				t.Errorf("a follower got %v, want ErrPanicked", err)
			}
		}
		if exited != 1 {
			t.Errorf("%d goroutines exited, want the leader's alone", exited)
		}
		s.expectWorking()
	})
}

func TestErrorWhoseMethodsPanicStrandsNobody(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		result := s.lead()
		s.endings <- func() error { return (*fs.PathError)(nil) }
		if settest.Receive(t, result) == nil {
			t.Error("a failed batch was reported as a success")
		}
		s.expectWorking()
	})
}

func TestDamagedGroupNeverFaultsOrSpins(t *testing.T) {
	settest.Damage(t, "group", group.Size[int](settest.Slots), func(set *sema.Set) (func(context.Context), error) {
		g, err := opener(group.Config[int]{MaxItems: 2, Run: func([]int) error { runtime.Gosched(); return errDisk }})(set)
		return func(ctx context.Context) { _ = g.Submit(ctx, 1) }, err
	})
}

func TestDamagedCrowdNeverFaultsOrSpins(t *testing.T) {
	settest.Damage(t, "group", group.Size[int](settest.Slots), func(set *sema.Set) (func(context.Context), error) {
		g, err := opener(group.Config[int]{Run: func([]int) error { runtime.Gosched(); return errDisk }})(set)
		if err == nil {
			primitive.GatherFrom(g, 0)
		}
		return func(ctx context.Context) { _, _ = g.Call(ctx, 1) }, err
	})
}

func TestDamagedGroupWithResultsNeverFaultsOrSpins(t *testing.T) {
	settest.Damage(t, "group", group.Size[int](settest.Slots), func(set *sema.Set) (func(context.Context), error) {
		g, err := opener(group.Config[int]{MaxItems: 2, RunEach: func(items []int, errs []error) error { runtime.Gosched(); return negate(items, errs) }})(set)
		return func(ctx context.Context) { _, _ = g.Call(ctx, 1) }, err
	})
}
