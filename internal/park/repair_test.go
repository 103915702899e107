//go:build linux && pausepoints

package park

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// A counted protocol counts its repairs, and has a flag for each slot.
type counted struct {
	policy  RepairPolicy
	repair  func()
	repairs atomic.Int32
	flags   table.Sparse[atomic.Bool]
}

func (c *counted) Place(l *table.Layout)        { c.flags.Place(l) }
func (c *counted) Start(Host)                   { c.policy.Runs = &c.flags.Runs }
func (c *counted) Policy() RepairPolicy         { return c.policy }
func (c *counted) Idle(index uint32) bool       { return !c.flags.At(index).Load() }
func (c *counted) Figures(Host) observe.Figures { return observe.Figures{} }

func (c *counted) Repair() {
	if c.repairs.Add(1); c.repair != nil {
		c.repair()
	}
}

const fourRuns = 4 * table.RunSlots

func segmentForRepairs(t *testing.T) *shm.Segment {
	return peertest.Segment(t, SetSize(fourRuns)+1<<16)
}

// survivor opens the set in a new attachment, and the protocols under the names a, b and so on.
func survivor(t *testing.T, seg *shm.Segment, protocols ...*counted) *shared {
	set := must(OpenShared((*segment.Segment)(peertest.Attach(t, seg)), "set", fourRuns, nil))
	for i, p := range protocols {
		if _, _, err := set.Open(string(rune('a'+i)), kind.Kind{Family: kind.Registry}, p); err != nil {
			t.Fatal(err)
		}
	}
	return set.backing.(*shared)
}

// In a bubble nobody is notified, so each attachment looks only at its poll.
const onePoll = 650 * time.Millisecond

func TestOneSurvivorAsksWhatWasAbandonedAndOneRepairsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg := segmentForRepairs(t)
		var asked, repaired atomic.Int32
		for range 20 {
			survivor(t, seg, &counted{
				policy: RepairPolicy{Abandoned: func() bool { asked.Add(1); return true }},
				repair: func() { repaired.Add(1); time.Sleep(100 * time.Millisecond) },
			})
			time.Sleep(time.Millisecond) // so that no two poll at one instant
		}
		if err := peertest.Attach(t, seg).Close(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * onePoll)
		if asked.Load() != 1 || repaired.Load() != 1 {
			t.Errorf("%d asked and %d repaired", asked.Load(), repaired.Load())
		}
	})
}

func TestRepairThatAnotherHasJustFinishedIsNotRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg, mine, theirs := segmentForRepairs(t), new(counted), new(counted)
		here, there := survivor(t, seg, mine), survivor(t, seg, theirs)
		here.allRepairs()[1].head.epoch.Add(1)
		var looked atomic.Bool
		defer hook.OnPoint(func(point string) {
			if point == "repair.region.due" && !looked.Swap(true) {
				there.seg.Recover()
			}
		})()
		if here.seg.Recover(); mine.repairs.Load() != 0 || theirs.repairs.Load() != 1 {
			t.Errorf("%d repairs here and %d there", mine.repairs.Load(), theirs.repairs.Load())
		}
	})
}

func TestRepairerPassesOnWhatFellDueWhileItHadTheLease(t *testing.T) {
	// It is the only attachment, so nothing else sends a notification.
	h := must(OpenShared((*segment.Segment)(segmentForRepairs(t)), "set", fourRuns, nil)).backing.(*shared)
	r := h.ownRepair
	var ran, notified atomic.Bool
	defer hook.OnPoint(func(point string) {
		switch {
		case point == "repair.region.done" && !ran.Swap(true):
			r.head.epoch.Add(1) // as one does that then finds the lease taken
		case point == "watch.recover.notified" && ran.Load():
			notified.Store(true)
		}
	})()
	r.head.epoch.Add(1)
	h.repairNow(r)
	until(t, "somebody is notified", notified.Load)
}

// stallRepair makes every region due, and has a live process take one's lease and stop.
func stallRepair(h *shared, r *repair) {
	h.users.epoch.Add(1)
	h.takeLease(r)
}

func TestRecoverDoesNotLeaveARepairToAStoppedProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg, p := segmentForRepairs(t), new(counted)
		h := survivor(t, seg, p)
		stallRepair(survivor(t, seg), h.allRepairs()[1])
		if h.seg.Recover(); p.repairs.Load() != 1 {
			t.Errorf("%d repairs", p.repairs.Load())
		}
	})
}

func TestStoppedRepairerIsReplacedBeforeTheNextRegularPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg, p := segmentForRepairs(t), new(counted)
		h, stopped := survivor(t, seg, p), survivor(t, seg)
		time.Sleep(590 * time.Millisecond)
		stallRepair(stopped, h.allRepairs()[1])
		if time.Sleep(firstTerm - time.Millisecond); p.repairs.Load() != 0 {
			t.Error("the lease was taken within its term")
		}
		if time.Sleep(firstTerm); p.repairs.Load() != 1 {
			t.Errorf("%d repairs", p.repairs.Load())
		}
	})
}

func TestUsersFunctionDoesNotStartBeforeARepairThatWasLeftToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg, inline := segmentForRepairs(t), new(counted)
		var before atomic.Int32
		last := &counted{policy: RepairPolicy{Background: true}, repair: func() { before.Store(inline.repairs.Load()) }}
		h, stopped := survivor(t, seg, inline, last), survivor(t, seg)
		time.Sleep(590 * time.Millisecond)
		stallRepair(stopped, h.allRepairs()[1])
		if time.Sleep(20 * time.Millisecond); last.repairs.Load() != 1 || before.Load() != 1 {
			t.Errorf("it ran %d times, after %d other repairs", last.repairs.Load(), before.Load())
		}
	})
}

func TestLeaseIsTakenOverEverLessOften(t *testing.T) {
	host, start := Host{survivor(t, segmentForRepairs(t)).set}, Now()
	for name, c := range map[string]struct {
		step int
		want int
	}{"clock goes on": {1, 5}, "clock goes back": {-1, 5}, "clock stands": {0, 1}} {
		var l lease
		taken := 0
		for i := range 5000 {
			if l.take(host, start+Stamp(i*c.step)) != 0 {
				taken++
			}
		}
		if taken != c.want {
			t.Errorf("%s: taken %d times in 5,000 tries, want %d", name, taken, c.want)
		}
	}
}

func TestLeaseOfADeadRepairerIsFreeAtOnce(t *testing.T) {
	seg, now := segmentForRepairs(t), Now()
	first, second := survivor(t, seg), Host{survivor(t, seg).set}
	var l lease
	old := l.take(Host{first.set}, now)
	if err := first.seg.Close(); err != nil {
		t.Fatal(err)
	}
	if l.take(second, now) == 0 {
		t.Error("it is still held")
	}
	if l.release(old); l.take(second, now) != 0 {
		t.Error("its last holder has released it for the next")
	}
}

func TestPruneKeepsARunThatHasAnOwnerOrSomethingLeft(t *testing.T) {
	p := new(counted)
	h := survivor(t, segmentForRepairs(t), p)
	var slots []*Slot
	for range 3 * table.RunSlots {
		s := must(h.set.Acquire(Goroutine))
		p.flags.Use(s.index()).Store(s.index() == table.RunSlots)
		slots = append(slots, s)
	}
	for _, s := range slots {
		h.release(s)
	}
	if runs := &p.flags.Runs; runs.Has(0) || !runs.Has(1) || h.set.cells.Runs.Has(1) {
		t.Errorf("the protocol has the empty run: %t, and the one that it needs: %t", runs.Has(0), runs.Has(1))
	}

	// A borrower that returns to its cell leaves it marked free.
	if err := h.claim(slots[0], false); err != nil {
		t.Fatal(err)
	}
	p.flags.Use(slots[0].index())
	if h.pruneRun(0); !p.flags.Runs.Has(0) || !h.set.cells.Runs.Has(0) {
		t.Error("scans pass over a slot that has an owner")
	}
}

func TestRepairFindsACellThatWasUnmarkedInARunNotInUse(t *testing.T) {
	h := survivor(t, segmentForRepairs(t))
	h.unmark(table.RunSlots) // and then the taker died
	if h.repairSlots(); !h.free.Has(table.RunSlots) {
		t.Error("the slot is lost")
	}
}
