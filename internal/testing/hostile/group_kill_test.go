//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// negating is a group that answers each item with its negative, and fails the odd ones.
func negating() group.Config[int] {
	return group.Config[int]{
		WaitOut: true,
		Errors:  []error{errOdd},
		Repair:  func() error { return nil },
		RunEach: func(items []int, errs []error) error {
			for i, item := range items {
				if items[i] = -item; item%2 != 0 {
					errs[i] = errOdd
				}
			}
			return nil
		},
	}
}

// hangingLeader registers a peer that takes its batch once it has read a line, and hangs at the nth arrival at a point.
func hangingLeader(name string, config func() group.Config[int]) string {
	return peertest.Register(name, func(seg *shm.Segment, args []string) error {
		left := must(strconv.Atoi(args[1]))
		hook.OnPoint(func(point string) {
			if point == args[0] {
				if left--; left == 0 {
					fmt.Println("hangs")
					select {}
				}
			}
		})
		cfg := config()
		cfg.Enter = func(context.Context, *sema.Slot) error { fmt.Println("leads"); _, err := fmt.Scanln(); return err }
		return must(group.Open(must(settest.Open(seg)), "group", cfg)).Submit(context.Background(), 0)
	})
}

var negatingLeader = hangingLeader("negating leader", negating)

// The batch is the leader's item 0, and then 1, 2 and 3.
func TestKillAGroupsLeaderAtEachStepOfItsResults(t *testing.T) {
	for _, c := range []struct {
		point         string
		nth, answered int
	}{
		{"group.collect.taken", 3, 3}, // by the next leader
		{"group.lead.running", 1, 0},
		{"group.store.item", 1, 0},
		{"group.store.item", 3, 0},
		{"group.store.error", 1, 0},
		{"group.publish.next", 3, 1},
		{"group.publish.next", 4, 2},
	} {
		t.Run(fmt.Sprint(c.point, "/", c.nth), func(t *testing.T) {
			seg, set := settest.Segment(t)
			g := must(group.Open(set, "group", negating()))
			leader := peertest.Start(t, seg, negatingLeader, c.point, strconv.Itoa(c.nth))
			leader.Expect("leads")
			var results []<-chan error
			for item := 1; item <= 3; item++ {
				results = append(results, settest.Go(func() error {
					want, wantErr := -item, []error{nil, errOdd}[item%2]
					if item > c.answered {
						want, wantErr = item, group.ErrLeaderDied
					}
					if got, err := g.Call(t.Context(), item); got != want || !errors.Is(err, wantErr) {
						t.Errorf("item %d got %d and %v, want %d and %v", item, got, err, want, wantErr)
					}
					return nil
				}))
				settest.AwaitAsleep(t, set, item)
			}
			leader.Send("").Expect("hangs")
			leader.Kill()
			for _, result := range results {
				settest.Expect(t, result)
			}
		})
	}
}

// A member's context ends while a leader has its item, and that leader dies before its batch.
func TestRequeuedItemIsWithdrawnOrWaitedOutAgain(t *testing.T) {
	for _, next := range []string{"withdrawn", "taken again"} {
		t.Run(next, func(t *testing.T) {
			seg, set := settest.Segment(t)
			running, proceed := make(chan struct{}, 1), make(chan struct{}, 2)
			defer close(proceed)
			cfg := negating()
			negate := cfg.RunEach
			cfg.Enter = func(context.Context, *sema.Slot) error { <-proceed; return nil }
			cfg.RunEach = func(items []int, errs []error) error { running <- struct{}{}; <-proceed; return negate(items, errs) }
			g := must(group.Open(set, "group", cfg))
			leader := peertest.Start(t, seg, negatingLeader, "group.collect.taken", "3")
			leader.Expect("leads")
			successor := settest.Go(func() error { return g.Submit(t.Context(), 4) })
			settest.AwaitAsleep(t, set, 1)
			ctx, cancel := context.WithCancel(t.Context())
			var got int
			member := settest.Go(func() (err error) { got, err = g.Call(ctx, 2); return err })
			settest.AwaitAsleep(t, set, 2)
			leader.Send("").Expect("hangs")

			reached, resume := settest.StopAt(t, "group.waitout.taken", 1)
			cancel()
			settest.Receive(t, reached)
			resume()
			settest.AwaitAsleep(t, set, 2)
			reached, resume = settest.StopAt(t, "group.waitout.woken", 1)
			leader.Kill()
			settest.Receive(t, reached)

			if next == "withdrawn" {
				resume()
				if err := settest.Receive(t, member); got != 2 || !errors.Is(err, context.Canceled) || errors.Is(err, group.ErrOutcomeUnknown) {
					t.Errorf("got %d and %v, want the item as given and the context's error alone", got, err)
				}
				proceed <- struct{}{}
				proceed <- struct{}{}
			} else {
				proceed <- struct{}{}
				settest.Receive(t, running)
				resume()
				settest.AwaitAsleep(t, set, 1)
				proceed <- struct{}{}
				if settest.Expect(t, member); got != -2 {
					t.Errorf("got %d, want -2", got)
				}
			}
			settest.Expect(t, successor)
		})
	}
}
