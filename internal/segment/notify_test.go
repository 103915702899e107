//go:build linux

package segment_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// member opens a group with the poll stopped. A leader hangs in its batch, a follower
// submits, a closer hangs in Close, and an exporter has no Repair.
var member = peertest.Register("member", func(seg *shm.Segment, args []string) error {
	segment.StopPolling(inside(seg))
	cfg := group.Config[int]{Run: func([]int) error {
		if args[0] == "leader" {
			fmt.Println("running")
			select {}
		}
		return nil
	}}
	if args[0] != "exporter" {
		cfg.Repair = func() error { return nil }
	}
	g := must(group.Open(must(settest.Open(seg)), "group", cfg))
	if args[0] == "closer" {
		seg.OnClose(func() { fmt.Println("open"); select {} })
		time.Sleep(100 * time.Millisecond) // a listener that has not begun cannot take a notification
		return nil
	}
	if fmt.Println("open"); args[0] == "leader" || args[0] == "follower" {
		fmt.Println(g.Submit(context.Background(), 0))
	}
	select {}
})

func startMember(t *testing.T, seg *shm.Segment, part string) *peertest.Child {
	child := peertest.Start(t, seg, member, part)
	child.Expect("open")
	return child
}

func supervise(t *testing.T) *shm.Segment {
	seg := peertest.Segment(t, sema.SetSize(settest.Slots)+settest.Room)
	segment.StopPolling(inside(seg))
	return seg
}

func TestRecoverByOneWithNothingOpenNotifiesThePeers(t *testing.T) {
	withoutEvents(t, func() {
		seg := supervise(t)
		leader := startMember(t, seg, "leader")
		leader.Expect("running")
		follower := startMember(t, seg, "follower")
		leader.Kill()
		seg.Recover()
		follower.Expect("<nil>")
	})
}

func TestDetectorsThatCannotRepairNotifyOneThatCan(t *testing.T) {
	seg := supervise(t)
	for range positions {
		startMember(t, seg, "exporter")
	}
	t.Setenv(noEvents, "1")
	leader := startMember(t, seg, "leader")
	leader.Expect("running")
	startMember(t, seg, "closer")
	stopped, follower := startMember(t, seg, "idler"), startMember(t, seg, "follower")
	stopped.Stop()
	leader.Kill()
	follower.Expect("<nil>")
}

func TestDifferentSubscriptionsAreNotTakenForTheSame(t *testing.T) {
	const shards = 10
	seg, seen := supervise(t), map[uint64]bool{}
	for i := range shards {
		for j := range i {
			peer := peertest.Attach(t, seg)
			must(sema.OpenSemaphore(peer, fmt.Sprint("shard", i)))
			must(sema.OpenSemaphore(peer, fmt.Sprint("shard", j)))
			if seen[segment.Subscriptions(inside(peer))] {
				t.Errorf("shards %d and %d pass for another pair", j, i)
			}
			seen[segment.Subscriptions(inside(peer))] = true
		}
	}
}
