//go:build pausepoints

package edges

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// The first repairer is held up for two periods of the poll, so every survivor looks meanwhile.
// Those that take over are held up too, as if the repair were slow for all.
func TestSlowRepairDoesNotSetEverySurvivorRepairing(t *testing.T) {
	const survivors, slow = 40, 1300 * time.Millisecond
	seg, _ := settest.Segment(t)
	for range survivors {
		settest.Attach(t, seg)
	}
	var repairers atomic.Int32
	began, finish := make(chan time.Time, 1), make(chan struct{})
	defer hook.OnPoint(func(point string) {
		if point == "repair.region.done" {
			if repairers.Add(1) == 1 {
				began <- time.Now()
			}
			<-finish
		}
	})()
	defer close(finish)
	kill(t, peertest.Start(t, seg, passer, "kept a slot"), "done")
	start := settest.Receive(t, began)
	time.Sleep(slow)
	got, most := repairers.Load(), int32(2) // the first may have been slow to reach its point
	for term := 200 * time.Millisecond; term < time.Since(start); term *= 2 {
		most++
	}
	if got > most {
		t.Errorf("%d of %d survivors ran one repair, want at most %d", got, survivors, most)
	}
}

// repairer says when it has come to a point in a repair, and stays there.
var repairer = peertest.Register("repairer", func(seg *shm.Segment, args []string) error {
	must(settest.Open(seg))
	say := sync.OnceFunc(func() { fmt.Println("repairing") })
	hook.OnPoint(func(point string) {
		if point == args[0] {
			say()
			select {}
		}
	})
	fmt.Println("open")
	select {}
})

var hoarder = peertest.Register("hoarder", func(seg *shm.Segment, _ []string) error {
	set := must(settest.Open(seg))
	for range settest.Slots {
		must(set.Acquire(sema.Goroutine))
	}
	fmt.Println("full")
	select {}
})

// Nobody calls Recover, and the waiter for a slot was refused before the death.
func TestRepairIsTakenOverFromARepairerThatStopsOrDies(t *testing.T) {
	for _, point := range []string{"repair.users.reaped", "repair.region.due", "repair.region.leased"} {
		for _, fate := range []string{"stopped", "killed"} {
			t.Run(point+"/"+fate, func(t *testing.T) {
				seg, set := settest.Segment(t)
				victim, first := peertest.Start(t, seg, hoarder), peertest.Start(t, seg, repairer, point)
				victim.Expect("full")
				first.Expect("open")
				waiting, goOn := make(chan struct{}), make(chan struct{})
				catchUp := sync.OnceFunc(func() { close(goOn) })
				defer catchUp()
				waits := sync.OnceFunc(func() { close(waiting) })
				defer hook.OnPoint(func(at string) {
					switch at {
					case "futex.wait.entered":
						waits()
					case "repair.usage.counted": // this process hears of the death, but lags
						<-goOn
					}
				})()
				got := settest.Go(func() error { _, err := set.AcquireContext(t.Context(), sema.Goroutine); return err })
				settest.Receive(t, waiting)
				victim.Kill()
				first.Expect("repairing")
				if fate == "killed" {
					first.Kill()
				} else {
					first.Stop()
				}
				catchUp()
				settest.Expect(t, got)
			})
		}
	}
}

const manySlots = 1 << 15

func openMany(seg *shm.Segment) (*sema.Set, *group.Group[int]) {
	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: manySlots}))
	return set, groupOf(set, accept, func() error { return nil })
}

// useSlots has n slots at once, and submits on each.
func useSlots(t testing.TB, seg *shm.Segment, n int) (slots []*sema.Slot) {
	set, g := openMany(seg)
	for range n {
		slots = append(slots, must(set.Acquire(sema.Goroutine)))
		settest.Check(t, g.With(slots[len(slots)-1]).Submit(background, 0))
	}
	return slots
}

// leaderOfMany hangs in the step that publishes its batch, so its death wakes every sleeper.
var leaderOfMany = peertest.Register("leader of many", func(seg *shm.Segment, _ []string) error {
	_, g := openMany(seg)
	hook.OnPoint(func(point string) {
		if point == "group.publish.next" {
			fmt.Println("publishing")
			select {}
		}
	})
	return g.Submit(background, 0)
})

var borrowerOfMany = peertest.Register("borrower of many", func(seg *shm.Segment, _ []string) error {
	_, g := openMany(seg)
	if err := g.Submit(background, 0); err != nil {
		return err
	}
	fmt.Println("done")
	select {}
})

func TestDeathVisitsNoSlotsThatAreOutOfUse(t *testing.T) {
	for past, use := range map[string]func(*testing.T, *shm.Segment){
		"one process has released them all": func(t *testing.T, seg *shm.Segment) {
			for _, slot := range useSlots(t, peertest.Attach(t, seg), manySlots) {
				settest.Check(t, slot.Release())
			}
		},
		"one process has closed with them all": func(t *testing.T, seg *shm.Segment) {
			peer := peertest.Attach(t, seg)
			useSlots(t, peer, manySlots)
			settest.Check(t, peer.Close())
		},
		"many have closed with one each": func(t *testing.T, seg *shm.Segment) {
			for range 100 {
				peer := peertest.Attach(t, seg)
				useSlots(t, peer, 1)
				settest.Check(t, peer.Close())
			}
		},
		"many have died with none": func(t *testing.T, seg *shm.Segment) {
			for range 10 {
				kill(t, peertest.Start(t, seg, borrowerOfMany), "done")
			}
			seg.Recover()
		},
	} {
		t.Run(past, func(t *testing.T) {
			seg := peertest.Segment(t, sema.SetSize(manySlots)+group.Size[int](manySlots))
			_, g := openMany(seg)
			use(t, seg)
			victim := peertest.Start(t, seg, leaderOfMany)
			victim.Expect("publishing")
			var cells, entries atomic.Int32
			defer hook.OnPoint(func(point string) {
				switch point {
				case "slot.wake.entered":
					cells.Add(1)
				case "group.repair.next":
					entries.Add(1)
				}
			})()
			victim.Kill()
			seg.Recover()
			const most = 4 * 64
			if cells, entries := cells.Load(), entries.Load(); cells == 0 || entries == 0 || cells > most || entries > most {
				t.Errorf("the death of a process with one slot visited %d cells and %d entries, want 1 to %d", cells, entries, most)
			}
			settest.Check(t, g.Submit(background, 0))
		})
	}
}

// Were a waiter's entry idle, it could be pruned after its death and before its protocol's repair.
func TestScansCoverAWaiterUntilItHasGone(t *testing.T) {
	eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
		_, set := settest.Segment(t)
		s := open(set)
		protocol := observe.Core(s.source).(park.Protocol)
		var slots []*sema.Slot
		for range 2 * 64 {
			slots = append(slots, must(set.Acquire(sema.Goroutine)))
		}
		index, runs := uint32(slots[0].ID().Index()), protocol.Policy().Runs
		ticket := must(s.prepare(slots[0]))
		if protocol.Idle(index) || !runs.Has(index/64) {
			t.Errorf("a waiter is idle: %t; it is scanned: %t", protocol.Idle(index), runs.Has(index/64))
		}
		ticket.Cancel()
		for _, slot := range slots {
			settest.Check(t, slot.Release())
		}
		if runs.Has(index / 64) {
			t.Error("its run is still scanned")
		}
	})
}
