//go:build pausepoints

package lwlock_test

import (
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestWakeIsNotSwallowedByTheDeadDuringARepair(t *testing.T) {
	seg, set, g := newShared(t)
	slot, err := set.Acquire(sema.Goroutine)
	settest.Check(t, err)
	writer := uint32(slot.ID().Index() + 1)
	if !g.TryLock(0) {
		t.Fatal("a new lock is busy")
	}
	child := peertest.Start(t, seg, holder, string(exclusive))
	settest.AwaitAsleep(t, set, 1)
	dead, _ := g.Writers().Next(0)
	if dead/64 <= writer/64 {
		t.Fatalf("the child's slot %d is not in a later word than %d", dead, writer)
	}
	g.WakeNext(dead)

	// A writer queues again just behind the pass, and a release wakes the dead one.
	// A reader then keeps the repair from taking the lock and releasing it again.
	g.Writers().Add(writer)
	passed := false
	t.Cleanup(hook.OnPoint(func(point string) {
		if point == "slot.wake.entered" && !passed && !g.Writers().Has(writer) {
			passed = true
			g.Writers().Add(writer)
			g.UnlockAndWake()
			settest.Check(t, g.view.With(slot).Call(t.Context(), func(call park.Call) error { return g.RLock(t.Context(), call, 0) }))
		}
	}))
	child.Kill()
	seg.Recover()
	if !passed || g.Writers().Has(writer) {
		t.Errorf("the repair passed the writer: %t; it is left queued: %t", passed, g.Writers().Has(writer))
	}
}
