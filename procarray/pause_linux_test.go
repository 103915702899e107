//go:build pausepoints

package procarray_test

import (
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestRepairSparesTheNextMemberOfASlot(t *testing.T) {
	set, err := sema.NewSet(sema.SetConfig{Slots: 2})
	settest.Check(t, err)
	t.Cleanup(func() { set.Close() })
	a, err := open(set)
	settest.Check(t, err)
	old := join(t, a)
	quitter, _ := begin(t, a)

	reached, resume := settest.StopAt(t, "procarray.repair.read", 1)
	repaired := settest.Go(func() error { quitter.Leave(); return nil })
	settest.Receive(t, reached)
	old.Leave()
	_, id := begin(t, a) // on old's slot
	resume()
	settest.Expect(t, repaired)
	expectRunning(t, a, id, true)
}

func TestNoLaterIDIsIssuedBeforeOneIsInTheArray(t *testing.T) {
	settest.Each(t, open, func(t *testing.T, w world) {
		assign := func(party int) <-chan error {
			p := join(t, w.At(party))
			return settest.Go(func() error { _, err := p.ID(t.Context()); return err })
		}
		reached, resume := settest.StopAt(t, "procarray.assign.issued", 1)
		first := assign(0)
		settest.Receive(t, reached)
		second := assign(1)
		settest.AwaitAsleep(t, w.Set(0), 1)
		resume()
		settest.Expect(t, first)
		settest.Expect(t, second)
	})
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
