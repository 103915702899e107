//go:build linux && pausepoints

package shm_test

import (
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// holdFirstAt stops the first goroutine to reach point, until resume.
func holdFirstAt(t *testing.T, point string) (held func() bool, resume func()) {
	var taken atomic.Bool
	resumed := make(chan struct{})
	t.Cleanup(pause.Hook(func(at string) {
		if at == point && !taken.Swap(true) {
			<-resumed
		}
	}))
	return taken.Load, func() { close(resumed) }
}

func TestWatcherStoppedWhileBuryingDoesNotHideTheDeath(t *testing.T) {
	seg := peertest.Segment(t, 1)
	child, p := startIdler(t, seg)
	told := toldOfEnd(p, seg, peertest.Attach(t, seg))
	held, resume := holdFirstAt(t, "process.vacate.ended")
	defer resume()
	child.Kill()
	until(t, "the watcher is held", held)
	until(t, "the other attachment hears of the death", told)
}

func TestCreatorStoppedWhileAddingARegionHoldsNobodyUp(t *testing.T) {
	seg := peertest.Segment(t, 128)
	slow := peertest.Attach(t, seg)
	held, resume := holdFirstAt(t, "region.add.named")
	added := make(chan []byte)
	go func() { added <- must(slow.Region("slow", 1)) }()
	until(t, "the creator is held", held)
	must(seg.Region("quick", 1))[0] = 1
	must(seg.Region("slow", 1))[0] = 2
	resume()
	if got := (<-added)[0]; got != 2 {
		t.Errorf("the slow creator reads %d, want 2", got)
	}
	_, err := seg.Region("third", 1)
	wantErr(t, err, shm.ErrFull)
}
