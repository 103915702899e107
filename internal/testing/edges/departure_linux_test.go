//go:build pausepoints

package edges

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// deeds are what a short-lived peer may have done, none of it for the waiters.
var deeds = map[string]func(*sema.Set){
	"nothing":     func(*sema.Set) {},
	"submitted":   func(set *sema.Set) { _ = groupOf(set, accept, nil).Submit(background, 1) },
	"advanced":    func(set *sema.Set) { q := must(syncrep.OpenQueue(set, "other")); _ = q.Advance(q.Position() + 1) },
	"had a slot":  func(set *sema.Set) { _ = must(set.Acquire(sema.Auto)).Release() },
	"kept a slot": func(set *sema.Set) { must(set.Acquire(sema.Auto)) },
}

var passer = peertest.Register("passer", func(seg *shm.Segment, args []string) error {
	deeds[args[0]](must(settest.Open(seg)))
	fmt.Println("done")
	select {}
})

func TestDepartureLeavesOthersWaitersAsleep(t *testing.T) {
	const waiters = 50
	eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
		seg, set := settest.Segment(t)
		s := open(set)
		for range waiters {
			ticket := must(s.prepare(nil))
			settest.Go(func() error { return ticket.Wait(t.Context()) })
		}
		settest.AwaitAsleep(t, set, waiters)
		woken := func() uint64 { return observe.Read(set).Waits.BatchSizes.Sum }
		before := woken()
		var repairs atomic.Int32
		defer hook.OnPoint(func(point string) {
			if point == "repair.region.done" {
				repairs.Add(1)
			}
		})()
		untouched := func(after string) {
			t.Helper()
			if seg.Recover(); woken() != before || repairs.Load() != 0 {
				t.Fatalf("%d wakes and %d repairs after a peer that %s", woken()-before, repairs.Load(), after)
			}
		}
		for name, deed := range deeds {
			peer := peertest.Attach(t, seg)
			peerSet := must(settest.Open(peer))
			open(peerSet)
			deed(peerSet)
			wantError(t, peer.Close(), nil)
			untouched(name + ", and closed")
		}
		if strings.HasSuffix(t.Name(), "registry") {
			return // any death wakes its waiters
		}
		for name := range deeds {
			if name != "kept a slot" {
				kill(t, peertest.Start(t, seg, passer, name), "done")
				untouched(name + ", and was killed")
			}
		}
		kill(t, peertest.Start(t, seg, passer, "kept a slot"), "done")
		kill(t, peertest.Start(t, seg, hungLeader), "running")
		if seg.Recover(); woken() != before || repairs.Load() == 0 {
			t.Errorf("%d wakes and %d repairs after deaths with slots", woken()-before, repairs.Load())
		}
	})
}

func kill(t *testing.T, child *peertest.Child, once string) {
	child.Expect(once)
	child.Kill()
}
