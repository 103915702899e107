//go:build linux

package segment_test

// These tests stop the poll, so that they need no clock to show that an event did the work.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const positions = 4

func unpolled(t *testing.T) *shm.Segment {
	seg := peertest.Segment(t, sema.SemaphoreSize)
	segment.StopPolling(inside(seg))
	return seg
}

// A crowd is idlers by their attachments.
type crowd map[shm.Process]*peertest.Child

func (c crowd) add(t *testing.T, seg *shm.Segment, n int, args ...string) crowd {
	for range n {
		child, p := startIdler(t, seg, args...)
		c[p] = child
	}
	return c
}

// kill returns once seg has been told.
func (c crowd) kill(t *testing.T, seg *shm.Segment, p shm.Process) {
	t.Helper()
	told := toldOfEnd(p, seg)
	c[p].Kill()
	delete(c, p)
	until(t, "the death is announced", told)
}

// lateComer returns an attachment that has no position, to a segment whose positions are all a crowd's.
func lateComer(t *testing.T, n int, args ...string) (*shm.Segment, crowd) {
	first := unpolled(t)
	c := crowd{}.add(t, first, n, args...)
	file := must(first.File())
	defer file.Close()
	check(t, first.Close())
	until(t, "the crowd has every position", func() bool { return c.instances() == positions })
	seg := must(shm.Inherit(file))
	t.Cleanup(func() { seg.Close() })
	segment.StopPolling(inside(seg))
	return seg, c
}

func (c crowd) instances() (n int) {
	for _, child := range c {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", child.PID()))
		for _, fd := range descriptors {
			if target, _ := os.Readlink(fd); strings.Contains(target, "inotify") {
				n++
			}
		}
	}
	return n
}

func TestDeathIsHeardWithoutThePoll(t *testing.T) {
	for name, seg := range map[string]*shm.Segment{"anonymous": unpolled(t), "named": create(t, freshPath(t), small)} {
		t.Run(name, func(t *testing.T) {
			segment.StopPolling(inside(seg))
			for range 20 {
				c := crowd{}.add(t, seg, 1, noPoll)
				for p := range c {
					c.kill(t, seg, p)
				}
			}
		})
	}
}

func TestDeathIsHeardAfterTheKernelDropsTheWatch(t *testing.T) {
	seg := unpolled(t)
	victim, p := startIdler(t, seg, noPoll)
	until(t, "both processes are detectors", func() bool { return len(detectorsOf(seg)) == 2 })
	check(t, segment.DropWatch(inside(seg)))
	time.Sleep(4 * segment.LateLock) // for the scans that earlier events began
	crowd{p: victim}.kill(t, seg, p)
}

// Linux 6.1.170 and 6.12.100 drop the watches here.
func TestDeathIsHeardOnceTheNameAndTheCreatorHaveGone(t *testing.T) {
	path, maker := startNamed(t)
	seg := must(shm.Open(path))
	defer seg.Close()
	segment.StopPolling(inside(seg))
	victim, p := startIdler(t, seg, noPoll)
	check(t, shm.Remove(path))
	maker.Kill()
	time.Sleep(4 * segment.LateLock)
	crowd{p: victim}.kill(t, seg, p)
}

var creator = child.Register("creator", func() {
	seg := must(shm.CreateAnonymous(1))
	fmt.Println(seg.Self())
	file := must(seg.File())
	fmt.Println(file.Fd())
	must(fmt.Scanln())
	fmt.Println(file.Close()) // so that its end sends no other event
	select {}
})

func TestDeathOfAnAnonymousSegmentsCreatorIsHeard(t *testing.T) {
	c := child.Start(t, creator, child.Options{})
	p := processOf(c)
	file := must(os.Open(fmt.Sprintf("/proc/%d/fd/%s", c.PID(), c.Line())))
	defer file.Close()
	seg := must(shm.Inherit(file))
	defer seg.Close()
	segment.StopPolling(inside(seg))
	c.Send("").Expect("<nil>")
	time.Sleep(4 * segment.LateLock) // for the scans that those events began, which would find it too
	crowd{p: c}.kill(t, seg, p)
}

func TestDeathIsHeardAcrossPIDNamespaces(t *testing.T) {
	seg := unpolled(t)
	file := must(seg.File())
	defer file.Close()
	var inits []*child.Process
	for range positions - 1 {
		init, err := child.Launch(child.Role(idler), child.Options{Args: []string{noPoll}, Files: []*os.File{file}, Attr: inNewPIDNamespace()})
		if err != nil {
			t.Skip("no PID namespace here:", err)
		}
		defer init.Kill()
		<-init.Lines()
		inits = append(inits, init)
	}
	until(t, "each takes a position, though all are process 1", func() bool { return len(detectorsOf(seg)) == positions })
	for i, peer := range seg.Peers()[1:] {
		told := toldOfEnd(peer.Process, seg)
		inits[i].Kill()
		if until(t, "the death is announced", told); peer.PID != 1 {
			t.Errorf("its PID was %d", peer.PID)
		}
	}
}

func TestDetectorsMayDieOneAfterAnother(t *testing.T) {
	seg, c := lateComer(t, 3*positions, noPoll)
	for len(c) > 0 {
		until(t, "the positions are filled", func() bool { return len(detectorsOf(seg)) == min(positions, len(c)+1) })
		holders := detectorsOf(seg)
		c.kill(t, seg, holders[slices.IndexFunc(holders, func(p shm.Process) bool { return p != seg.Self() })])
	}
}

func TestOneRunningDetectorIsEnough(t *testing.T) {
	seg, c := lateComer(t, positions, noPoll)
	stopped := detectorsOf(seg)[:positions-1]
	for _, p := range stopped {
		c[p].Stop()
	}
	victim, p := startIdler(t, seg, noPoll)
	crowd{p: victim}.kill(t, seg, p)
	if slices.ContainsFunc(stopped, func(p shm.Process) bool { return !seg.Alive(p) }) {
		t.Error("a stopped process was taken for dead")
	}
}

func TestStoppedDetectorsAreReplacedAndNotTakenForDead(t *testing.T) {
	t.Parallel()
	seg, c := lateComer(t, 2*positions)
	stopped := detectorsOf(seg)
	for _, p := range stopped {
		c[p].Stop()
	}
	until(t, "others have the positions", func() bool {
		return !slices.ContainsFunc(detectorsOf(seg), func(p shm.Process) bool { return slices.Contains(stopped, p) })
	})
	for _, p := range stopped {
		c[p].Continue()
	}
	until(t, "the old ones stand down", func() bool { return c.instances() == positions })
	if all, _ := seg.Departures(); all != 1 {
		t.Errorf("%d departures, want only the creator's", all)
	}
}

var repairer = peertest.Register("repairer", func(seg *shm.Segment, _ []string) error {
	segment.StopPolling(inside(seg))
	must(sema.OpenSemaphore(seg, "subscription"))
	fmt.Println(seg.Self())
	select {}
})

func TestCrowdSharesFourInstancesAndOneNotification(t *testing.T) {
	n := 150 // more than a user's 128 instances
	if testing.Short() {
		n = 20
	}
	seg, c := lateComer(t, positions, noPoll)
	var alike []shm.Process
	for range n {
		child := peertest.Start(t, seg, repairer)
		alike = append(alike, processOf(child))
		c[alike[len(alike)-1]] = child
	}
	if got := c.instances(); got != positions {
		t.Errorf("%d inotify instances, want %d", got, positions)
	}
	notified := func() (n int) {
		for _, p := range alike {
			n += int(min(segment.Notifications(inside(seg), segment.Process(p)), 1))
		}
		return n
	}
	before := notified()
	c.kill(t, seg, alike[n/2])
	until(t, "one of them is notified", func() bool { return notified() > before })
	if got := notified() - before; got > positions {
		t.Errorf("%d of %d alike were notified", got, n)
	}
}

func TestUserWithFewOrNoInotifyInstances(t *testing.T) {
	testenv.Guest(t)
	const sysctl = "/proc/sys/fs/inotify/max_user_instances"
	defer func(usual []byte) { check(t, os.WriteFile(sysctl, usual, 0)) }(must(os.ReadFile(sysctl)))
	for limit := range 3 {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			check(t, os.WriteFile(sysctl, fmt.Append(nil, limit), 0))
			seg := peertest.Segment(t, 1)
			c := crowd{}.add(t, seg, 2*positions)
			if got := c.instances(); got > limit {
				t.Fatalf("%d instances: the limit is not in force", got)
			}
			c.kill(t, seg, seg.Peers()[1].Process)
		})
	}
}

func TestAttachmentsOfOneProcessNeedNoDetector(t *testing.T) {
	seg := unpolled(t)
	peertest.Attach(t, seg)
	if holders := detectorsOf(seg); len(holders) != 0 {
		t.Errorf("%v are detectors", holders)
	}
}

func TestSegmentLetsASynctestClockRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seg := peertest.Segment(t, 1)
		peer := peertest.Attach(t, seg)
		told := toldOfEnd(peer.Self(), seg)
		check(t, peer.Close())
		if time.Sleep(time.Second); !told() {
			t.Error("the poll has not run")
		}
	})
}
