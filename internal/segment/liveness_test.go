//go:build linux

package segment_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
	"github.com/wakeup/wakeup/shm"
)

const noPoll = "no poll"

var idler = peertest.Register("idler", func(seg *shm.Segment, args []string) error {
	if slices.Contains(args, noPoll) {
		segment.StopPolling(inside(seg))
	}
	fmt.Println(seg.Self())
	select {}
})

func startIdler(t *testing.T, seg *shm.Segment, args ...string) (*peertest.Child, shm.Process) {
	child := peertest.Start(t, seg, idler, args...)
	return child, processOf(child)
}

func processOf(child *peertest.Child) shm.Process {
	return shm.Process(must(strconv.ParseUint(child.Line(), 10, 32)))
}

// startPoller returns a child that does the watching, and stalls seg's own
// watch until resume.
func startPoller(t *testing.T, seg *shm.Segment) (child *peertest.Child, p shm.Process, resume func()) {
	resume = segment.SuspendPoll(inside(seg))
	child, p = startIdler(t, seg)
	awaitScans(t, seg, 2)
	return child, p, resume
}

func awaitScans(t *testing.T, seg *shm.Segment, n uint64) {
	t.Helper()
	for range n {
		last := segment.LastScan(inside(seg))
		until(t, "the poller scans", func() bool { now := segment.LastScan(inside(seg)); return now != 0 && now != last })
	}
}

// toldOfEnd returns whether OnDeparture has run, in any of segs, with p gone.
func toldOfEnd(p shm.Process, segs ...*shm.Segment) func() bool {
	var told atomic.Bool
	for _, seg := range segs {
		seg.OnDeparture(func() {
			if !seg.Alive(p) {
				told.Store(true)
			}
		})
	}
	return told.Load
}

func TestPollFindsADeathWhereNoEventCanBeHad(t *testing.T) {
	t.Parallel()
	withoutEvents(t, func() {
		seg := peertest.Segment(t, 1)
		held := must(seg.File()) // a descriptor proves nobody alive
		defer held.Close()
		child, p := startIdler(t, seg)
		told := toldOfEnd(p, seg)
		child.Kill()
		until(t, "the death is announced", told)
		check(t, peertest.Attach(t, seg).Close())
		seg.Recover()
		if all, deaths := seg.Departures(); all != 2 || deaths != 1 {
			t.Errorf("%d departures and %d deaths, want 2 and 1", all, deaths)
		}
		if _, next := startIdler(t, seg); next.Index() != p.Index() || seg.Alive(p) {
			t.Errorf("process %d was followed by %d", p, next)
		}
	})
}

func TestOnlyAFreshScanExcusesAPoller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock stands still
		seg := peertest.Segment(t, 1)
		for name, c := range map[string]struct {
			age                                  time.Duration
			finished, seenBefore, scanned, again bool
		}{
			"fresh":                   {age: time.Millisecond, finished: true},
			"under way":               {age: time.Millisecond, again: true},
			"too early for the event": {age: 50 * time.Millisecond, finished: true, scanned: true},
			"under way since before":  {age: 50 * time.Millisecond, again: true},
			"stale":                   {age: 200 * time.Millisecond, finished: true, scanned: true},
			"abandoned":               {age: 200 * time.Millisecond, scanned: true},
			"from the future":         {age: -time.Hour, finished: true, scanned: true},
			"fresh by a clock's step": {age: time.Millisecond, finished: true, seenBefore: true, scanned: true},
		} {
			if scanned, again := segment.ScanIfDue(inside(seg), time.Now().Add(-c.age), time.Now().Add(-25*time.Millisecond), c.finished, c.seenBefore); scanned != c.scanned || again != c.again {
				t.Errorf("%s: scanned %t and again %t, want %t and %t", name, scanned, again, c.scanned, c.again)
			}
		}
	})
}

func TestPollRunsWithoutATimerfd(t *testing.T) {
	t.Parallel()
	withoutEvents(t, func() {
		waketest.Refuse(t, unix.SYS_TIMERFD_CREATE, unix.EMFILE)
		seg := peertest.Segment(t, 1)
		child, p := startIdler(t, seg)
		crowd{p: child}.kill(t, seg, p)
	})
}

func TestKilledPollerIsReplaced(t *testing.T) {
	t.Parallel()
	withoutEvents(t, func() {
		seg := peertest.Segment(t, 1)
		poller, p, resume := startPoller(t, seg)
		told := toldOfEnd(p, seg)
		poller.Kill()
		resume()
		until(t, "the poller's death is announced", told)
	})
}

func TestStoppedPollerIsReplacedAndNotTakenForDead(t *testing.T) {
	t.Parallel()
	withoutEvents(t, func() {
		seg := peertest.Segment(t, 1)
		poller, stopped, resume := startPoller(t, seg)
		poller.Stop()
		victim, p := startIdler(t, seg)
		told := toldOfEnd(p, seg)
		victim.Kill()
		resume()
		until(t, "the death is announced", told)
		awaitScans(t, seg, 3)
		if !seg.Alive(stopped) {
			t.Error("a stopped process was taken for dead")
		}
	})
}

func TestAttachmentsPastTheLimitAreRefused(t *testing.T) {
	testenv.Slow(t)
	if testing.Short() {
		t.Skip("slow: each attaching tests every lock so far, which takes minutes under emulation")
	}
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if limit.Cur < 3*shm.MaxProcesses {
		t.Skipf("needs two descriptors for each attachment, and the limit is %d", limit.Cur)
	}
	seg := peertest.Segment(t, 1)
	child, _ := startIdler(t, seg)
	for range shm.MaxProcesses - 2 {
		peertest.Attach(t, seg)
	}
	if n := len(seg.Peers()); n != 1024 {
		t.Fatalf("%d attachments, want 1024", n)
	}
	file := must(seg.File())
	defer file.Close()
	_, err := shm.Inherit(file)
	wantErr(t, err, shm.ErrFull)
	child.Kill()
	peertest.Attach(t, seg) // in the place of the dead, noticed or not
}
