//go:build linux && pausepoints

package segment_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/shm"
)

// holdFirstAt stops the first goroutine to reach point, until resume.
func holdFirstAt(t *testing.T, point string) (held func() bool, resume func()) {
	var taken atomic.Bool
	resumed := make(chan struct{})
	t.Cleanup(hook.OnPoint(func(at string) {
		if at == point && !taken.Swap(true) {
			<-resumed
		}
	}))
	return taken.Load, func() { close(resumed) }
}

func TestDetectorStoppedWhileRecordingADeathDoesNotHideIt(t *testing.T) {
	seg := peertest.Segment(t, 1)
	child, p := startIdler(t, seg)
	told := toldOfEnd(p, seg, peertest.Attach(t, seg))
	held, resume := holdFirstAt(t, "process.vacate.ended")
	defer resume()
	child.Kill()
	until(t, "the poller is held", held)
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

// The kernel sends its event just before it drops the lock.
func TestLockThatOutlastsItsEventIsLookedAtAgain(t *testing.T) {
	seg := unpolled(t)
	dying := peertest.Attach(t, seg)
	segment.StopPolling(inside(dying))
	other, _ := startIdler(t, seg, noPoll)
	until(t, "both processes are detectors", func() bool { return len(detectorsOf(seg)) == 2 })
	other.Stop()
	// Whichever of this process's attachments has the position must find the other dead.
	if detectorsOf(seg)[0] == dying.Self() || detectorsOf(seg)[1] == dying.Self() {
		seg, dying = dying, seg
	}
	time.Sleep(4 * segment.LateLock) // for the scans that earlier events began
	var looks atomic.Int32
	t.Cleanup(hook.OnPoint(func(at string) {
		if at == "watch.recover.looking" && looks.Add(1) == 2 {
			check(t, segment.DropLock(inside(dying)))
		}
	}))
	check(t, must(seg.File()).Close())
	until(t, "the death is found", func() bool { return !seg.Alive(dying.Self()) })
}

func TestDetectorStandsInForANotifierThatIsStopped(t *testing.T) {
	seg := unpolled(t)
	victim, p := startIdler(t, seg, noPoll)
	until(t, "both processes are detectors", func() bool { return len(detectorsOf(seg)) == 2 })
	told := toldOfEnd(p, seg)
	supervisor := peertest.Attach(t, seg)
	segment.StopPolling(inside(supervisor))
	looking, elected := make(chan struct{}), make(chan struct{})
	look := sync.OnceFunc(func() { close(looking) })
	t.Cleanup(hook.OnPoint(func(at string) {
		switch at {
		case "watch.recover.looking":
			look()
			<-elected
		case "watch.recover.elected":
			close(elected)
			<-t.Context().Done()
		}
	}))
	victim.Kill()
	<-looking
	go supervisor.Recover()
	until(t, "the death is announced", told)
}

func TestSlowScanDrawsInNoOtherPoller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg := peertest.Segment(t, 1)
		segment.StopPolling(inside(seg))
		var dead []*shm.Segment
		for range 5 {
			dead = append(dead, peertest.Attach(t, seg))
		}
		for _, peer := range dead {
			segment.StopPolling(inside(peer))
			check(t, segment.DropLock(inside(peer)))
		}
		steps := 0
		defer hook.OnPoint(func(point string) {
			if point == "process.vacate.ended" {
				steps++
				if time.Sleep(60 * time.Millisecond); segment.ScanAge(inside(seg)) >= 100*time.Millisecond {
					t.Errorf("after %d steps the scan looks abandoned", steps)
				}
			}
		})()
		if segment.ScanIfDue(inside(seg), time.Unix(0, 0), time.Now(), true, false); steps != len(dead) {
			t.Errorf("%d steps", steps)
		}
	})
}

func TestCreatorThatHasOnlyNamedTheFileHoldsNobodyUp(t *testing.T) {
	path := freshPath(t)
	reached, resume := settest.StopAt(t, "segment.start.named", 1)
	creator := settest.Go(func() error { return must(shm.OpenOrCreate(path, small)).Close() })
	settest.Receive(t, reached)
	settest.Expect(t, settest.Go(func() error { return must(shm.OpenOrCreate(path, freshly)).Close() }))
	resume()
	settest.Expect(t, creator)
}

func TestFreshKeepsNothingOfAnOldProcessThatLeavesAsItLooks(t *testing.T) {
	path, old := oldSegment(t)
	check(t, unix.FcntlFlock(old.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 1, Len: 1}))
	looks := 0
	defer hook.OnPoint(func(point string) {
		if point == "segment.start.examined" {
			if looks++; looks == 2 {
				check(t, unix.FcntlFlock(old.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}))
			}
		}
	})()
	seg := must(shm.OpenOrCreate(path, freshly))
	defer seg.Close()
	wantState(t, seg, true, 0)
}

func TestRemoveThatRacesAFirstStarterStillFreesTheName(t *testing.T) {
	for _, cfg := range []shm.Config{small, freshly} {
		path := freshPath(t)
		leaveMarked(t, path)
		settest.Meanwhile(t, "segment.start.ready", func() { check(t, shm.Remove(path)) })
		nameless := must(shm.OpenOrCreate(path, cfg))
		defer nameless.Close()
		wantState(t, create(t, path, small), true, 0)
	}
}
