package lwlock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

// holder never releases the lock. As a writer it leaves the contents torn.
var holder = peertest.Register("holder", func(seg *shm.Segment, args []string) error {
	g, err := openIn(seg)
	if err != nil {
		return err
	}
	return g.with(context.Background(), mode(args[0]), func() {
		if mode(args[0]) == exclusive {
			g.left++
		}
		fmt.Println("holding")
		time.Sleep(time.Hour)
	})
})

var conflicts = []struct{ held, wanted mode }{{shared, exclusive}, {exclusive, shared}, {exclusive, exclusive}}

func TestKilledHolderIsRepairedBeforeTheNextHold(t *testing.T) {
	for _, c := range conflicts {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			seg, set, g := newShared(t)
			child := peertest.Start(t, seg, holder, string(c.held))
			child.Expect("holding")
			torn := false
			waiter := settest.Go(func() error {
				return g.with(t.Context(), c.wanted, func() { torn = g.left != g.right })
			})
			settest.AwaitAsleep(t, set, 1)
			child.Kill()
			seg.Recover()
			if settest.Expect(t, waiter); torn {
				t.Error("the next holder saw the dead one's half-made change")
			}
		})
	}
}

func TestWakeThatWentToAKilledWaiterIsNotLost(t *testing.T) {
	seg, set, g := newShared(t)
	release := g.hold(t, exclusive)
	child := peertest.Start(t, seg, holder, string(exclusive))
	settest.AwaitAsleep(t, set, 1)
	first, _ := g.Writers().Next(0)
	g.WakeNext(first)
	waiter := g.pass(t.Context(), exclusive)
	settest.AwaitAsleep(t, set, 2)
	child.Kill()
	release()
	seg.Recover()
	settest.Expect(t, waiter)
}

func TestContextEndsAWaitBehindAStoppedHolder(t *testing.T) {
	for _, c := range conflicts {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			seg, set, g := newShared(t)
			child := peertest.Start(t, seg, holder, string(c.held))
			child.Expect("holding")
			child.Stop()
			ctx, cancel := context.WithCancel(t.Context())
			waiter := g.pass(ctx, c.wanted)
			settest.AwaitAsleep(t, set, 1)
			settest.MakeRepairsDue(t, seg)
			seg.Recover() // must not take the holder for dead
			cancel()
			if err := settest.Receive(t, waiter); !errors.Is(err, context.Canceled) || g.TryLock(0) {
				t.Fatalf("the stopped holder lost the lock; the wait returned %v", err)
			}
		})
	}
}
