//go:build pausepoints

package procarray_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestRepairSparesTheNextMemberOfASlot(t *testing.T) {
	seg, set, a := newShared(t)
	slot, err := set.Acquire(sema.Auto)
	settest.Check(t, err)
	old := join(t, a.With(slot))
	other, err := set.Acquire(sema.Auto)
	settest.Check(t, err)
	peer := a.With(other)

	reached, resume := settest.StopAt(t, "procarray.repair.read", 1)
	repaired := settest.Go(func() error { settest.MakeRepairsDue(t, seg); seg.Recover(); return nil })
	settest.Receive(t, reached)
	index := slot.ID().Index()
	old.Leave()
	settest.Check(t, slot.Release())
	for slot, err = set.Acquire(sema.Auto); err == nil && slot.ID().Index() != index; {
		slot, err = set.Acquire(sema.Auto)
	}
	settest.Check(t, err)
	_, id := begin(t, a.With(slot))
	resume()
	settest.Expect(t, repaired)
	expectRunning(t, peer, id, true)
}

func TestLeaveLooksAtNoOtherMember(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		var procs []*procarray.Proc
		for party := range 100 {
			p, _ := begin(t, w.At(party))
			procs = append(procs, p)
		}
		defer hook.OnPoint(func(point string) {
			if point == "procarray.repair.read" || point == "procarray.rebuild.bounded" {
				t.Errorf("a Leave reached %s", point)
			}
		})()
		for i, p := range procs {
			p.Leave()
			expectOldest(t, w.At(0), procarray.ID(i+2))
		}
	})
}

// stopTaking starts a member that has taken an ID and not recorded it.
func stopTaking(t *testing.T, a *procarray.Array) (finish func() procarray.ID) {
	p, id := join(t, a), procarray.ID(0)
	reached, resume := settest.StopAt(t, "procarray.assign.issued", 1)
	taken := settest.Go(func() (err error) { id, err = p.ID(t.Context()); return err })
	settest.Receive(t, reached)
	return func() procarray.ID { resume(); settest.Expect(t, taken); return id }
}

func TestStoppedTakerHoldsUpNobodyAndStaysRunning(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		finish := stopTaking(t, w.At(0))
		p, later := begin(t, w.At(1))
		settest.Check(t, p.Commit(t.Context()))
		var snap procarray.Snapshot
		settest.Check(t, p.Snapshot(t.Context(), &snap))
		if id := finish(); id != 1 || later != 2 || snap.Visible(id) || !snap.Visible(later) {
			t.Errorf("IDs %d and %d were issued, and %v seen running", id, later, slices.Collect(snap.Running()))
		}
	})
}

func TestRepairEndsAnUnrecordedIDAndItsTakerGetsAnother(t *testing.T) {
	seg, _, a := newShared(t)
	finish := stopTaking(t, a)
	settest.MakeRepairsDue(t, seg)
	seg.Recover()
	expectOldest(t, a, 2)
	if id := finish(); id != 2 {
		t.Errorf("ID %d was issued", id)
	}
	expectRunning(t, a, 1, false)
	expectRunning(t, a, 2, true)
}

// The ID is taken after the repair has read the next one, so that repair does not end it.
func TestIDThatIsRevokedLateStillEnds(t *testing.T) {
	seg, _, a := newShared(t)
	reached, resume := settest.StopAt(t, "procarray.rebuild.bounded", 1)
	repaired := settest.Go(func() error { settest.MakeRepairsDue(t, seg); seg.Recover(); return nil })
	settest.Receive(t, reached)
	finish := stopTaking(t, a)
	resume()
	settest.Expect(t, repaired)
	if id := finish(); id != 2 {
		t.Errorf("ID %d was issued", id)
	}
	expectRunning(t, a, 1, false)
}

// hanger opens a transaction and commits it, but hangs at a point.
var hanger = peertest.Register("hanger", func(seg *shm.Segment, args []string) error {
	ctx := context.Background()
	_, p, err := openAndJoin(ctx, seg)
	if err != nil {
		return err
	}
	hook.OnPoint(func(point string) {
		if point == args[0] {
			fmt.Println("hangs")
			select {}
		}
	})
	_, err = p.ID(ctx)
	return errors.Join(err, p.Commit(ctx))
})

func TestDeathInATransactionLeavesNoIDRunning(t *testing.T) {
	for _, point := range []string{"procarray.assign.issued", "procarray.end.cleared"} {
		t.Run(point, func(t *testing.T) {
			seg, _, a := newShared(t)
			before, _ := begin(t, a)
			child := peertest.Start(t, seg, hanger, point)
			child.Expect("hangs")
			after, _ := begin(t, a)
			child.Kill()
			seg.Recover()
			for id, running := range []bool{false, true, false, true, false} {
				expectRunning(t, a, procarray.ID(id), running)
			}
			settest.Check(t, errors.Join(after.Commit(t.Context()), before.Commit(t.Context())))
			expectOldest(t, a, 4)
		})
	}
}

// The array is repaired only once, and that may be just as a newcomer takes
// over the dead member's slot.
func TestDeadMemberIsAbortedWhileItsSlotIsSeized(t *testing.T) {
	seg, set, a := newShared(t)
	child := peertest.Start(t, seg, victim, "idle")
	child.Expect("1")
	slots := make([]*sema.Slot, settest.Slots-1)
	for i := range slots {
		var err error
		slots[i], err = set.Acquire(sema.Goroutine)
		settest.Check(t, err)
	}
	child.Kill()
	peertest.Attach(t, seg).Recover() // confirms the death, and has nothing open to repair

	reached, resume := settest.StopAt(t, "slot.claim.seized", 1)
	acquired := settest.Go(func() error { _, err := set.Acquire(sema.Goroutine); return err })
	settest.Receive(t, reached)
	seg.Recover()
	resume()
	settest.Expect(t, acquired)
	expectRunning(t, a.With(slots[0]), 1, false)
}

func TestStoppedSnapshotHoldsUpNoCommit(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		writer, id := begin(t, w.At(0))
		reader, snap := join(t, w.At(1)), new(procarray.Snapshot)
		reached, resume := settest.StopAt(t, "procarray.snapshot.copied", 1)
		taken := settest.Go(func() error { return reader.Snapshot(t.Context(), snap) })
		settest.Receive(t, reached)
		settest.Expect(t, commit(t.Context(), writer))
		resume()
		if settest.Expect(t, taken); !snap.Visible(id) {
			t.Error("the copy that the commit overtook was kept")
		}
		if shared := observe.Read(w.At(0)).Locks[0].Acquired; shared != 0 {
			t.Errorf("the shared lock was taken %d times", shared)
		}
	})
}

func TestCommitDoesNotScanTheWaitersForOtherIDs(t *testing.T) {
	const waiters, commits = 4000, 4000
	for _, owners := range []int{1, waiters} {
		w := settest.Growing(t, open)
		var ids []procarray.ID
		for range owners {
			_, id := begin(t, w.At(0))
			ids = append(ids, id)
		}
		for i := range waiters {
			wait(t.Context(), w.At(0), ids[i%owners])
		}
		settest.AwaitAsleep(t, w.Set(0), waiters)
		p, passed, most := join(t, w.At(0)), 0, 0
		remove := hook.OnPoint(func(point string) {
			if point == "procarray.wait.passed" {
				passed++
			}
		})
		for range commits {
			passed = 0
			_, err := p.ID(t.Context())
			settest.Check(t, errors.Join(err, p.Commit(t.Context())))
			most = max(most, passed)
		}
		if remove(); most == 0 || most > 8 {
			t.Errorf("beside waiters for %d IDs, a commit looked at up to %d", owners, most)
		}
	}
}

// A growing set drops the state of idle slots, and the list would then lead nowhere.
func TestWithdrawnWaiterIsNotIdleWhileItIsListed(t *testing.T) {
	w := settest.Growing(t, open)
	p, id := begin(t, w.At(0))
	ctx, cancel := context.WithCancel(t.Context())
	result := wait(ctx, w.At(0), id)
	settest.AwaitAsleep(t, w.Set(0), 1)
	release := holdShared(t, w.At(0))
	cancel()
	settest.Expect(t, result, context.Canceled)
	if busy := procarray.BusySlots(w.At(0)); busy != 2 {
		t.Errorf("%d slots are not idle, want the member's and the waiter's", busy)
	}
	if release(); procarray.BusySlots(w.At(0)) != 1 || procarray.HasListedWaiter(w.At(0)) {
		t.Error("the waiter is still there after the lock was free")
	}
	p.Leave()
}

// abandonWait returns a view whose slot was left at a point of a wait, as by an owner that died there.
func abandonWait(t *testing.T, set *sema.Set, a *procarray.Array, id procarray.ID, point string) *procarray.Array {
	slot, err := set.Acquire(sema.Goroutine)
	settest.Check(t, err)
	defer hook.OnPoint(func(at string) {
		if at == point {
			runtime.Goexit()
		}
	})()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		t.Errorf("the wait returned %v", a.With(slot).Wait(ctx, id))
	}()
	settest.Receive(t, gone)
	return a.With(slot)
}

// expectWaitsFor fails if the wait has ended before p commits.
func expectWaitsFor(t *testing.T, set *sema.Set, result <-chan error, p *procarray.Proc) {
	t.Helper()
	for len(result) == 0 && observe.Read(set).Waits.Asleep == 0 {
		runtime.Gosched()
	}
	if len(result) != 0 {
		t.Fatalf("the wait ended early, with %v", <-result)
	}
	settest.Check(t, p.Commit(t.Context()))
	settest.Expect(t, result)
}

func TestEndOfADeadWaitersIDSparesItsSlotsNextWait(t *testing.T) {
	_, set, a := newShared(t)
	first, old := begin(t, a)
	second, id := begin(t, a)
	next := abandonWait(t, set, a, old, "lock.defer.noted")
	reached, resume := settest.StopAt(t, "procarray.wait.stored", 1)
	result := wait(t.Context(), next, id)
	settest.Receive(t, reached)
	settest.Check(t, first.Commit(t.Context()))
	resume()
	expectWaitsFor(t, set, result, second)
}

func TestRepairOfAWithdrawalSparesItsSlotsNextWait(t *testing.T) {
	seg, set, a := newShared(t)
	p, id := begin(t, a)
	next := abandonWait(t, set, a, id, "procarray.wait.withdrawn")
	checked, unlisted, stored, repaired := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
	awaitStore := sync.OnceFunc(func() { close(unlisted); <-stored })
	defer hook.OnPoint(func(point string) {
		switch point {
		case "procarray.wait.checked":
			close(checked)
			<-unlisted
		case "procarray.wait.unlisted":
			awaitStore()
		case "procarray.wait.stored":
			close(stored)
			<-repaired
		}
	})()
	result := wait(t.Context(), next, id)
	settest.Receive(t, checked)
	settest.MakeRepairsDue(t, seg)
	seg.Recover()
	expectRunning(t, a, id, true) // which waits for the lock, whoever makes the repair
	close(repaired)
	expectWaitsFor(t, set, result, p)
}

func TestWaitForAnIDThatHasJustEndedIsNotHeldUpByReaders(t *testing.T) {
	_, _, a := newShared(t)
	p, id := begin(t, a)
	reached, resume := settest.StopAt(t, "procarray.wait.checked", 1)
	result := wait(t.Context(), a, id)
	settest.Receive(t, reached)
	settest.Check(t, p.Commit(t.Context()))
	defer holdShared(t, a)()
	resume()
	settest.Expect(t, result)
}
