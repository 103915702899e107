package group_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// The bubble's clock makes deadlines pass in the middle of batches on any machine.
func TestReusedBufferIsNeverStoredUnderAnotherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writers, each = 32, 400
		type put struct {
			key   int
			value []byte
		}
		store := make(map[int]string)
		g := group.New(group.Config[put]{Run: func(puts []put) error {
			time.Sleep(time.Duration(300+len(store)%7*150) * time.Microsecond)
			for _, p := range puts {
				store[p.key] = string(p.value)
			}
			return nil
		}})
		results, late := make([]error, writers*each), make([]bool, writers*each)
		settest.Together(t, writers, func(writer int) error {
			var buffer []byte
			for key := writer; key < len(results); key += writers {
				buffer = strconv.AppendInt(buffer[:0], int64(key), 10)
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				results[key] = g.Submit(ctx, put{key, buffer})
				late[key] = ctx.Err() != nil
				cancel()
			}
			return nil
		})
		var wrong, misreported, waitedOut int
		for key, err := range results {
			value, stored := store[key]
			if stored && value != strconv.Itoa(key) {
				wrong++
			}
			if stored != (err == nil) {
				misreported++
			} else if stored && late[key] {
				waitedOut++
			}
		}
		if wrong != 0 || misreported != 0 || waitedOut == 0 {
			t.Errorf("of %d stored values %d are wrong; %d calls misreported, and %d outlasted their deadlines", len(store), wrong, misreported, waitedOut)
		}
	})
}

func TestOnlyAnItemThatCanBeReusedOutlastsItsContext(t *testing.T) {
	for name, c := range map[string]struct{ got, want bool }{
		"slice":        {outlasts(t, group.Config[[]byte]{}), true},
		"interface":    {outlasts(t, group.Config[[1]error]{}), true},
		"string":       {outlasts(t, group.Config[struct{ Key string }]{}), false},
		"never reused": {outlasts(t, group.Config[[]byte]{NeverReused: true}), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %t", name, c.got)
		}
	}
}

// outlasts reports whether a follower's call waits for a batch in which its context ends.
func outlasts[T any](t *testing.T, cfg group.Config[T]) (waited bool) {
	synctest.Test(t, func(t *testing.T) {
		var item T
		cfg.Enter = func(context.Context, *sema.Slot) error { time.Sleep(time.Second); return nil }
		cfg.Run = func([]T) error { time.Sleep(time.Hour); return nil }
		g := group.New(cfg)
		leader := settest.Go(func() error { return g.Submit(t.Context(), item) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		waited = g.Submit(ctx, item) == nil
		settest.Check(t, <-leader)
	})
	return waited
}

func TestWaitOutStillWithdrawsAnItemThatIsNotTaken(t *testing.T) {
	scripted(t, group.Config[int]{WaitOut: true}, func(t *testing.T, s *script) {
		first := s.lead()
		ctx, cancel := context.WithCancel(t.Context())
		quitters := s.queue(ctx, 2)
		cancel()
		expectAll(t, quitters, context.Canceled)
		s.succeed()
		settest.Expect(t, first)
		s.expectWorking()
	})
}

func TestCloseLetsNoCallReturnUnderItsOwnBatch(t *testing.T) {
	for _, closed := range []string{"private set", "set", "segment"} {
		t.Run(closed, func(t *testing.T) {
			seg, set := settest.Segment(t)
			s := newScript(t)
			enter, entered, proceed := holdInEnter()
			var err error
			if closed == "private set" {
				set, err = sema.NewSet(sema.SetConfig{Slots: 8})
				settest.Check(t, err)
			}
			open := opener(group.Config[int]{WaitOut: true, Enter: enter, Run: s.run})
			g, err := open(set)
			settest.Check(t, err)
			twin, closer := g, set.Close
			if closed != "private set" {
				twin, err = open(set)
				settest.Check(t, err)
			}
			if closed == "segment" {
				closer = seg.Close
			}
			leader := submit(t.Context(), g, 0)
			settest.Receive(t, entered)
			follower := submit(t.Context(), twin, 1)
			settest.AwaitAsleep(t, set, 1)
			proceed <- struct{}{}
			s.expect(0, 1)
			queued := submit(t.Context(), twin, 2)
			settest.AwaitAsleep(t, set, 2)

			closing := settest.Go(closer)
			settest.Expect(t, queued, group.ErrClosed)
			awaitParkedOrGone(follower, "(*turn).take")
			s.endings <- func() error { return errDisk }
			settest.Expect(t, follower, errDisk)
			settest.Expect(t, leader, errDisk)
			settest.Expect(t, closing)
		})
	}
}

// awaitParkedOrGone returns once a call has reached a function that blocks, or has returned.
func awaitParkedOrGone(result <-chan error, function string) {
	stacks := make([]byte, 1<<20)
	for len(result) == 0 && !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte(function)) {
		runtime.Gosched()
	}
}

func TestCloseWaitsOutNoBatchOfAnotherProcess(t *testing.T) {
	f := followWith(t.Context(), t, peertest.Segment(t, segmentSize), "hang", group.Config[int]{WaitOut: true})
	f.child.Stop()
	settest.Expect(t, settest.Go(f.set.Close))
	settest.Expect(t, f.taken, group.ErrOutcomeUnknown, group.ErrClosed)
}

func TestLeadersDeathEndsAWaitOut(t *testing.T) {
	for _, repair := range []error{nil, errDisk} {
		t.Run(fmt.Sprint("repair gives ", repair), func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			f := followWith(ctx, t, peertest.Segment(t, segmentSize), "hang", group.Config[int]{WaitOut: true, Repair: func() error { return repair }})
			cancel()
			f.child.Kill()
			if err := settest.Receive(t, f.taken); !errors.Is(err, group.ErrOutcomeUnknown) || !errors.Is(err, group.ErrLeaderDied) {
				t.Errorf("got %v, want an unknown outcome and the leader's death", err)
			}
		})
	}
}
