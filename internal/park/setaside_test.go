//go:build linux && pausepoints

package park

import (
	"runtime"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
)

// No repair visits a run that is pruned and wholly marked free.
func TestSlotThatADeadFreerSetAsideInAPrunedRunIsNotLost(t *testing.T) {
	seg := segmentForRepairs(t)
	h, freer := survivor(t, seg), survivor(t, seg)
	s := must(freer.set.Acquire(Goroutine))
	h.slotWait.handoff.Store(uint64(handoffTo(h.set.self)))
	h.slotWait.freed.Prepare()
	remove := hook.OnPoint(func(point string) {
		switch point {
		case "slotwait.offer.entered":
			h.pruneRun(s.index() / slotsPerRun)
		case "slotwait.handoff.aside":
			runtime.Goexit()
		}
	})
	died := make(chan struct{})
	go func() { defer close(died); freer.release(s) }()
	<-died
	remove()
	freer.seg.Close()
	h.seg.Recover()
	h.withdraw(h.set.self)
	for n := range fourRuns {
		if _, err := h.set.Acquire(Goroutine); err != nil {
			t.Fatalf("after %d of %d slots: %v", n, fourRuns, err)
		}
	}
}
