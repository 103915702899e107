//go:build pausepoints

package syncrep

import (
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestSuccessorDoesNotOverwriteABoundThatIsNotYetRepaired(t *testing.T) {
	seg := newSegment(t)
	w := openWatermark(seg, WatermarkConfig{})
	w.view.Core.bound.store(below(1)) // as its last owner left it
	wantError(t, w.Begin(background, 2), ErrBroken)
}

func TestFirstBeginsThatRaceKeepOneSlot(t *testing.T) {
	seg := newSegment(t)
	set := openSet(seg)
	w := must(OpenWatermark(set, regionName, WatermarkConfig{}))
	settest.Meanwhile(t, "watermark.enrol.entered", func() { begin(t, w, 1) })
	begin(t, w, 2)
	peer := openWatermark(peertest.Attach(t, seg), WatermarkConfig{})
	for pos := range Position(testSlots - 1) {
		must(peer.Enqueue(background, 1+pos))
	}
	done(t, w, 1, 2)
	wantPosition(t, peer, 2)
}

// twoWorkers returns the handles of two processes that have each begun and done 1.
func twoWorkers(t *testing.T) (a, b *Watermark) {
	a, b = inSegment.watermark(t)
	for _, w := range []*Watermark{a, b} {
		begin(t, w, 1)
		done(t, w, 1)
	}
	return a, b
}

func TestBeginThatIsOvertakenFails(t *testing.T) {
	a, b := twoWorkers(t)
	begin(t, b, 5)
	settest.Meanwhile(t, "watermark.begin.looked", func() { done(t, b, 5) })
	wantError(t, a.Begin(background, 3), ErrBelowMark)
	wantError(t, a.Done(3), ErrNotBegun)
}

func TestBoundThatIsTakenBackStrandsNobody(t *testing.T) {
	a, b := twoWorkers(t)
	begin(t, b, 5)
	w := watch(b.Enqueue(background, 5))
	settest.Meanwhile(t, "watermark.begin.bounded", func() { done(t, b, 5) })
	wantError(t, a.Begin(background, 3), ErrBelowMark)
	w.wantReleased(t)
}

func TestMoverThatMissedABoundStopsShortOfIt(t *testing.T) {
	a, b := twoWorkers(t)
	begin(t, b, 2)
	settest.Meanwhile(t, "watermark.move.next", func() { // it has read a's bound, and not b's
		begin(t, a, 3)
		begin(t, b, 4)
		done(t, b, 4)
	})
	done(t, b, 2)
	wantPosition(t, a, 2)
}

func TestDoneThatACloseOvertakesLeavesTheSuccessorsBoundAlone(t *testing.T) {
	seg, cfg := newSegment(t), WatermarkConfig{DoneIfAbandoned: true}
	set := openSet(seg)
	old := must(OpenWatermark(set, regionName, cfg))
	begin(t, old, 1)
	var successor *Watermark
	settest.Meanwhile(t, "watermark.done.entered", func() {
		wantError(t, set.Close())
		successor = openWatermark(seg, cfg)
		begin(t, successor, 2)
	})
	wantError(t, old.Done(1), ErrClosed)
	if got := successor.view.Core.bound.load(); got != below(2) {
		t.Fatalf("the successor's bound is %d", got)
	}
}

func TestFirstBeginsThatRaceNeedOnlyOneSlot(t *testing.T) {
	set := must(sema.OpenSet(newSegment(t), "slots", sema.SetConfig{Slots: 1}))
	w := must(OpenWatermark(set, regionName, WatermarkConfig{}))
	settest.Meanwhile(t, "watermark.enrol.entered", func() { begin(t, w, 1) })
	begin(t, w, 2)
}

func TestMoverThatACloseOvertakesPassesNoOpenPosition(t *testing.T) {
	seg := newSegment(t)
	openWatermark(seg, WatermarkConfig{})
	closing := peertest.Attach(t, seg)
	a, b := openWatermark(closing, WatermarkConfig{}), openWatermark(peertest.Attach(t, seg), WatermarkConfig{})
	begin(t, b, 5)
	begin(t, a, 9)
	settest.Meanwhile(t, "watermark.move.next", func() { wantError(t, closing.Close()) })
	done(t, a, 9)
	wantError(t, a.Wait(background, 9), ErrClosed)
	wantPosition(t, a, 0)
}

func TestMoverWakesItsWaitersWhileOthersKeepItBusy(t *testing.T) {
	w := NewWatermark()
	begin(t, w, 1)
	waiter, next := watch(w.Enqueue(background, 1)), Position(1)
	defer hook.OnPoint(func(at string) {
		if at != "watermark.move.next" {
			return
		}
		if next++; next == 4 {
			waiter.wantReleased(t)
		} else if next < 4 {
			begin(t, w, next)
			done(t, w, next)
		}
	})()
	done(t, w, 1)
	wantPosition(t, w, 3)
}
