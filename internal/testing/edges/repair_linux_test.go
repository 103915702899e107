//go:build pausepoints

package edges

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestSignalIsNotSwallowedByAWaitThatItsSegmentsCloseFails(t *testing.T) {
	for _, when := range []string{"during Close", "after Close"} {
		t.Run(when, func(t *testing.T) {
			seg, set := settest.Segment(t)
			peer := peertest.Attach(t, seg)
			checking, proceed := make(chan struct{}), make(chan struct{})
			var first <-chan error
			fail := func() { close(proceed); settest.Expect(t, first, cond.ErrClosed) }
			if when == "during Close" {
				peer.OnClose(fail) // before the set's, so it runs later
			}
			here, there := must(cond.Open(set, "c")), must(cond.Open(must(settest.Open(peer)), "c"))
			var ready atomic.Bool
			first = settest.Go(func() error {
				return there.Wait(background, func() bool {
					if !ready.Load() {
						return false
					}
					close(checking)
					<-proceed
					return true
				})
			})
			settest.AwaitAsleep(t, set, 1)
			second := settest.Go(func() error { return here.Wait(background, ready.Load) })
			settest.AwaitAsleep(t, set, 2)
			ready.Store(true)
			here.Signal()
			settest.Receive(t, checking)
			if settest.Check(t, peer.Close()); when == "after Close" {
				fail()
			}
			seg.Recover()
			settest.Expect(t, second)
		})
	}
}

// quitter takes a dead leader's place, closes its set meanwhile, and hands the lead back.
var quitter = peertest.Register("quitter", func(seg *shm.Segment, _ []string) error {
	set := must(settest.Open(seg))
	groupOf(set, accept, func() error {
		fmt.Println("repairing")
		must(fmt.Scanln())
		go set.Close()
		for !errors.Is(set.Post(0), sema.ErrClosed) {
			runtime.Gosched()
		}
		hook.OnPoint(func(point string) {
			if point == "repair.region.done" {
				fmt.Println("handed back")
				select {}
			}
		})
		return errors.New("the log is closed")
	})
	select {}
})

func TestRepairerKilledAfterHandingBackTheLeadIsReplaced(t *testing.T) {
	seg, set := settest.Segment(t)
	leader := peertest.Start(t, seg, hungLeader)
	leader.Expect("running")
	leader.Kill()
	seg.Recover()
	child := peertest.Start(t, seg, quitter)
	child.Expect("repairing")
	g := groupOf(set, accept, func() error { return nil }) // finds a live leader
	child.Send("").Expect("handed back")
	child.Kill()
	settest.Expect(t, settest.Go(func() error { return g.Submit(background, 1) }))
}

func TestDeathWakesARegistryThoughItsRecorderIsStopped(t *testing.T) {
	seg, set := settest.Segment(t)
	r := must(cond.Open(set, "c"))
	var ready atomic.Bool
	waiter := settest.Go(func() error { return r.Wait(background, ready.Load) })
	settest.AwaitAsleep(t, set, 1)
	child := peertest.Start(t, seg, passer, "nothing")
	child.Expect("done")
	reached, _ := settest.StopAt(t, "process.vacate.ended", 1)
	ready.Store(true) // as its last act
	child.Kill()
	settest.Receive(t, reached)
	seg.Recover()
	settest.Expect(t, waiter)
}

var decider = peertest.Register("decider", func(seg *shm.Segment, _ []string) error {
	must(arrayOf(must(settest.Open(seg)), 10).Join(background))
	fmt.Println("open")
	select {}
})

func TestFirstIDHoldsThoughTheLastUsersDeathIsNotYetKnown(t *testing.T) {
	seg, set := settest.Segment(t)
	old := peertest.Start(t, seg, decider)
	old.Expect("open")
	reached, _ := settest.StopAt(t, "watch.recover.looking", 1)
	settest.Check(t, must(seg.File()).Close())
	settest.Receive(t, reached)
	old.Kill()
	if id := commitOne(t, arrayOf(set, 5001)); id != 5001 {
		t.Errorf("ID %d was issued", id)
	}
}

func TestFirstIDHoldsAfterReopeningTheSet(t *testing.T) {
	seg, set := settest.Segment(t)
	commitOne(t, arrayOf(set, 10))
	settest.Check(t, set.Close())
	if id := commitOne(t, arrayOf(must(settest.Open(seg)), 5001)); id != 5001 {
		t.Errorf("ID %d was issued", id)
	}
}

func TestSkipToFirstIDWaitsForNoStoppedReader(t *testing.T) {
	seg, set := settest.Segment(t)
	monitor := arrayOf(set, 0)
	reached, resume := settest.StopAt(t, "lock.read.leaving", 1)
	settest.Go(func() error { _, err := monitor.OldestXmin(background); return err })
	settest.Receive(t, reached)
	array := arrayOf(settest.Attach(t, seg), 5001)
	resume()
	if oldest := must(array.OldestXmin(background)); oldest != 5001 {
		t.Errorf("the horizon is %d", oldest)
	}
}

// An opener finds no member. One then joins, and is part-way through taking an ID.
func TestSkipToFirstIDEndsNoIDThatIsBeingIssued(t *testing.T) {
	seg, set := settest.Segment(t)
	early, late := arrayOf(set, 0), settest.Attach(t, seg)
	issued, skipped := make(chan struct{}), make(chan struct{})
	var id <-chan procarray.ID
	var first atomic.Bool
	defer hook.OnPoint(func(point string) {
		switch {
		case point == "procarray.start.unused":
			taken := make(chan procarray.ID, 1)
			go func() { taken <- must(must(early.Join(background)).ID(background)) }()
			id = taken
			<-issued
		case point == "procarray.assign.issued" && !first.Swap(true):
			close(issued)
			<-skipped
		}
	})()
	var snap procarray.Snapshot
	settest.Check(t, must(arrayOf(late, 5001).Join(background)).Snapshot(background, &snap))
	close(skipped)
	if running := settest.Receive(t, id); snap.Visible(running) {
		t.Errorf("ID %d is running, and a snapshot saw it as ended", running)
	}
}

// openBoth opens the group first, and its array on the same set or another.
func openBoth(seg *shm.Segment, arraySet string, use func(*procarray.Array) error) *group.Group[int] {
	set := must(settest.Open(seg))
	var array atomic.Pointer[procarray.Array]
	g := groupOf(set, func([]int) error { return use(array.Load()) }, func() error { return use(array.Load()) })
	if arraySet != "set" {
		set = must(sema.OpenSet(seg, arraySet, sema.SetConfig{Slots: settest.Slots}))
	}
	array.Store(arrayOf(set, 0))
	return g
}

var issuer = peertest.Register("issuer", func(seg *shm.Segment, args []string) error {
	hook.OnPoint(func(point string) {
		if point == "procarray.end.cleared" {
			fmt.Println("locked")
			select {}
		}
	})
	return openBoth(seg, args[0], transactOn).Submit(background, 0)
})

func transactOn(array *procarray.Array) error {
	proc := must(array.Join(background))
	defer proc.Leave()
	must(proc.ID(background))
	return proc.Commit(background)
}

func TestUsersRepairMayUseWhatTheDeadHadLocked(t *testing.T) {
	for _, arraySet := range []string{"set", "another"} {
		t.Run(arraySet, func(t *testing.T) {
			seg := peertest.Segment(t, 8<<20)
			g := openBoth(seg, arraySet, transactOn)
			kill(t, peertest.Start(t, seg, issuer, arraySet), "locked")
			settest.Expect(t, settest.Go(func() error { return g.Submit(background, 1) }))
		})
	}
}

// openNested returns a group whose functions submit to another, which is opened after it.
func openNested(seg *shm.Segment, run func([]int) error) *group.Group[int] {
	set := must(settest.Open(seg))
	var inner atomic.Pointer[group.Group[int]]
	submit := func() error { return inner.Load().Submit(background, 0) }
	outer := must(group.Open(set, "outer", group.Config[int]{Run: func([]int) error { return submit() }, Repair: submit}))
	inner.Store(must(group.Open(set, "inner", group.Config[int]{Run: run, Repair: func() error { return nil }})))
	return outer
}

var nestedLeader = peertest.Register("nested leader", func(seg *shm.Segment, _ []string) error {
	return openNested(seg, func([]int) error {
		fmt.Println("leading both")
		select {}
	}).Submit(background, 0)
})

func TestGroupsRepairMayUseAnotherGroupThatTheDeadLed(t *testing.T) {
	seg := peertest.Segment(t, 8<<20)
	outer := openNested(seg, func([]int) error { return nil })
	kill(t, peertest.Start(t, seg, nestedLeader), "leading both")
	settest.Expect(t, settest.Go(func() error { return outer.Submit(background, 1) }))
}
