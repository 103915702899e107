//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// gathering is a group in a segment that negates its items, and records its batches.
type gathering struct {
	w       *world
	batches [][]int
	running atomic.Bool
}

// process opens the group in a new attachment, all of whose callers gather.
func (a *gathering) process() (*sema.Set, *group.Group[int]) {
	set := a.w.sharedSet()
	g := must(group.Open(set, "group", group.Config[int]{Run: func(items []int) error {
		a.w.require(!a.running.Swap(true), "batches never overlap")
		a.w.yield()
		for _, item := range items {
			a.w.require(item > 0 && a.batchOf(item) < 0, "each item runs once, as it was given")
		}
		a.batches = append(a.batches, slices.Clone(items))
		for i := range items {
			items[i] = -items[i]
		}
		a.running.Store(false)
		return nil
	}}))
	primitive.GatherFrom(g, 0)
	return set, g
}

func (a *gathering) batchOf(item int) int {
	return slices.IndexFunc(a.batches, func(batch []int) bool { return slices.Contains(batch, item) })
}

func (a *gathering) caller(ctx context.Context, g *group.Group[int], items ...int) func() {
	return func() {
		for _, item := range items {
			got, err := g.Call(ctx, item)
			a.w.require(a.w.ok(err, context.Canceled, group.ErrClosed) == (got == -item), "a caller gets its own result, or an error")
			a.w.finally(func() {
				a.w.require((a.batchOf(item) < 0) == errors.Is(err, group.ErrNeverRan), "an item runs unless it is withdrawn")
			})
			ctx = forever
		}
	}
}

func TestExploreGathering(t *testing.T) {
	const points = "group. waitq.watcher. slot.sleep.checked"
	explore(t, []scenario{
		{"two callers of one process", points, func(w *world) {
			a := &gathering{w: w}
			set, g := a.process()
			w.party("borrower", a.caller(forever, g, 1, 2))
			w.party("owner", a.caller(forever, g.With(slot(set)), 3))
		}},
		{"two processes", points, func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, other := a.process()
			w.party("A1", a.caller(forever, g, 1))
			w.party("A2", a.caller(forever, g, 2))
			w.party("B", a.caller(forever, other, 3))
		}},
		{"a cancelled caller rejoins", points, func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, other := a.process()
			w.party("leader", a.caller(forever, other, 1))
			w.party("impatient", a.caller(w.cancelled(), g, 2, 3))
		}},
		{"the watcher that is offered the lead cancels", "group.lead. group.resign. group.withdraw. group.gather.w waitq.watcher.", func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, other := a.process()
			_, third := a.process()
			gate := make(chan struct{})
			w.partyUnderWay("leader", func() { w.stopAt("group.lead.running", gate); a.caller(forever, other, 1)() })
			w.partyUnderWay("watcher", a.caller(w.cancelled(), g, 2))
			w.partyUnderWay("last", a.caller(forever, third, 3))
			w.party("gate", func() { close(gate) })
		}},
		{"a cancelled caller collects for the watcher", "group.publish. group.gather.w slot.sleep. waitq.", func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, other := a.process()
			gate := make(chan struct{})
			w.partyUnderWay("leader", func() { w.stopAt("group.lead.seized", gate); a.caller(forever, other, 1)() })
			w.partyUnderWay("watcher", a.caller(forever, g, 2))
			w.partyUnderWay("impatient", a.caller(w.cancelled(), g, 3))
			w.party("gate", func() { close(gate) })
		}},
		{"no item passes one that came after the cutoff", "group.collect. group.gather.written", func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, other := a.process()
			_, third := a.process()
			gate, arrived := make(chan struct{}), make(chan struct{})
			w.partyUnderWay("leader", func() { w.stopAt("group.lead.seized", gate); a.caller(forever, other, 1)() })
			w.partyUnderWay("watcher", a.caller(forever, g, 2))
			w.party("gate", func() { close(gate) })
			w.party("earlier", func() {
				w.stopAt("group.submit.marked", arrived)
				a.caller(forever, third, 3)()
			})
			w.party("later", func() {
				defer a.caller(forever, g, 4)()
				if len(observe.Read(third).Waiters) == 2 { // the watcher's process, and the earlier item's
					w.finally(func() { w.require(a.batchOf(3) <= a.batchOf(4), "batches keep the order of arrival") })
				}
				close(arrived)
			})
		}},
		{"the set closes", "group.gather. group.lead.seized group.publish. waitq.watcher.", func(w *world) {
			a := &gathering{w: w}
			set, g := a.process()
			w.party("A1", a.caller(forever, g, 1))
			w.party("A2", a.caller(forever, g, 2))
			w.party("closer", func() { w.ok(set.Close()) })
		}},
		{"the watcher that is offered the lead is stopped", "group.lead. group.resign.", func(w *world) {
			a := &gathering{w: w}
			_, g := a.process()
			_, stopped := a.process()
			_, last := a.process()
			gate, resume := make(chan struct{}), make(chan struct{})
			w.partyUnderWay("leader", func() { w.stopAt("group.lead.running", gate); a.caller(forever, g, 1)() })
			w.partyUnderWay("stopped", func() { w.stopAt("group.gather.named", resume); a.caller(forever, stopped, 2)() })
			w.partyUnderWay("last", func() { a.caller(forever, last, 3)(); close(resume) })
			close(gate)
			time.Sleep(beforeAPoll)
			w.party("poll", func() { observe.Read(g) })
		}},
	})
}

func negatingAll() group.Config[int] {
	return group.Config[int]{Repair: func() error { return nil }, Run: func(items []int) error {
		for i := range items {
			items[i] = -items[i]
		}
		return nil
	}}
}

var crowdLeader = hangingLeader("crowd leader", negatingAll)

// The batch is the leader's own entry, and then a chunk of 32 items and one of 8.
func TestKillACrowdsLeaderAtEachStep(t *testing.T) {
	for _, c := range []struct {
		point         string
		nth, answered int
	}{
		{"group.collect.cut", 1, 40}, // by the next leader
		{"group.collect.taken", 2, 40},
		{"group.chunk.sealed", 1, 40},
		{"group.chunk.sealed", 2, 40},
		{"group.lead.running", 1, 0},
		{"group.store.item", 35, 0},
		{"group.publish.next", 3, 32},
		{"slot.wake.entered", 2, 40},
		{"group.resign.entered", 1, 40},
	} {
		t.Run(fmt.Sprint(c.point, "/", c.nth), func(t *testing.T) {
			seg, set := settest.Segment(t)
			g := must(group.Open(set, "group", negatingAll()))
			primitive.GatherFrom(g, 0)
			leader := peertest.Start(t, seg, crowdLeader, c.point, strconv.Itoa(c.nth))
			leader.Expect("leads")
			var results []<-chan error
			for item := 1; item <= 40; item++ {
				results = append(results, settest.Go(func() error {
					want, wantErr := -item, error(nil)
					if item > c.answered {
						want, wantErr = item, group.ErrLeaderDied
					}
					if got, err := g.Call(t.Context(), item); got != want || !errors.Is(err, wantErr) {
						return fmt.Errorf("item %d got %d and %w", item, got, err)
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

// doomedCrowd fills every chunk that it can, and waits.
var doomedCrowd = peertest.Register("doomed crowd", func(seg *shm.Segment, _ []string) error {
	g := must(group.Open(must(settest.Open(seg)), "group", negatingAll()))
	primitive.GatherFrom(g, 0)
	for range settest.Slots {
		go func() { _ = g.Submit(context.Background(), 7) }()
	}
	select {}
})

func TestDeadCrowdsItemsNeverRunAndItsChunksComeBack(t *testing.T) {
	seg, set := settest.Segment(t)
	entered, proceed := make(chan struct{}, 1), make(chan struct{})
	g := must(group.Open(set, "group", group.Config[int]{
		Enter: func(context.Context, *sema.Slot) error { entered <- struct{}{}; <-proceed; return nil },
		Run: func(items []int) error {
			if slices.Contains(items, 7) {
				return errors.New("a dead process's item has run")
			}
			return nil
		},
	}))
	primitive.GatherFrom(g, 0)
	result := settest.Go(func() error { return g.Submit(t.Context(), 1) })
	<-entered
	for range 2 {
		crowd := peertest.Start(t, seg, doomedCrowd)
		settest.AwaitWaiters(t, g, settest.Slots)
		if taken := observe.Read(set).Taken; taken > 16 {
			t.Fatalf("%d slots are taken, so the crowd found no chunks", taken)
		}
		crowd.Kill()
		seg.Recover()
	}
	close(proceed)
	settest.Expect(t, result)
}
