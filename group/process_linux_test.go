package group_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// leader submits item 0, and takes its batch once the slot whose ID it prints
// gets a token. Then it fails or hangs, as its argument says.
var leader = peertest.Register("leader", func(seg *shm.Segment, args []string) error {
	set, err := settest.Open(seg)
	if err != nil {
		return err
	}
	g, err := opener(group.Config[int]{
		Enter: func(ctx context.Context, slot *sema.Slot) error {
			fmt.Println(slot.ID())
			return slot.Wait(ctx)
		},
		Run: func(items []int) error {
			if fmt.Println(items); args[0] == "hang" {
				time.Sleep(time.Hour)
			}
			return fmt.Errorf("flush: %w", &shm.PeerError{Code: 42, Errno: errDisk, Text: "bad sector"})
		},
	})(set)
	if err == nil {
		fmt.Println(g.Submit(context.Background(), 0))
	}
	return err
})

// A following is this process's part in a group that a child leads.
type following struct {
	*group.Group[int]
	set   *sema.Set
	child *peertest.Child
	ran   []int        // in this process
	taken <-chan error // item 1, which is in the child's batch
}

func follow(ctx context.Context, t *testing.T, seg *shm.Segment, how string, repair func() error) *following {
	t.Helper()
	return followWith(ctx, t, seg, how, group.Config[int]{Repair: repair})
}

func followWith(ctx context.Context, t *testing.T, seg *shm.Segment, how string, cfg group.Config[int]) *following {
	t.Helper()
	f := new(following)
	var err error
	f.set, err = settest.Open(seg)
	settest.Check(t, err)
	cfg.Run = func(items []int) error {
		f.ran = append(f.ran, items...)
		return nil
	}
	f.Group, err = opener(cfg)(f.set)
	settest.Check(t, err)

	f.child = peertest.Start(t, seg, leader, how)
	var id sema.ID
	_, err = fmt.Sscan(f.child.Line(), &id)
	settest.Check(t, err)
	f.taken = submit(ctx, f.Group, 1)
	settest.AwaitAsleep(t, f.set, 2)
	settest.Check(t, f.set.Post(id))
	f.child.Expect("[0 1]")
	return f
}

// queue submits item 2, behind the child's batch.
func (f *following) queue(ctx context.Context, t *testing.T) <-chan error {
	t.Helper()
	result := submit(ctx, f.Group, 2)
	settest.AwaitAsleep(t, f.set, 2)
	return result
}

var segmentSize = sema.SetSize(settest.Slots) + group.Size[int](settest.Slots)

func TestErrorCrossesProcesses(t *testing.T) {
	f := follow(t.Context(), t, peertest.Segment(t, segmentSize), "fail", nil)
	want := shm.PeerError{Code: 42, Errno: errDisk, Text: "flush: bad sector"}
	err := settest.Receive(t, f.taken)
	if got, ok := errors.AsType[*shm.PeerError](err); !ok || *got != want {
		t.Errorf("got %#v, want %#v", err, want)
	}
	f.child.Expect(want.Text)
	f.child.Wait()
}

func TestListedErrorsKeepTheirIdentityInASegment(t *testing.T) {
	errFull, errReadOnly := errors.New("full"), errors.New("read-only")
	cfg := group.Config[int]{Errors: []error{errReadOnly, errFull}, Run: func([]int) error { return fmt.Errorf("flush: %w", errFull) }}
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		if err := w.At(1).Submit(t.Context(), 0); !errors.Is(err, errFull) || errors.Is(err, errReadOnly) || err.Error() != "flush: full" {
			t.Errorf("got %#v", err)
		}
	})
}

func TestKilledLeaderIsRepaired(t *testing.T) {
	seg := peertest.Segment(t, segmentSize)
	var repairs atomic.Int32
	f := follow(t.Context(), t, seg, "hang", func() error { repairs.Add(1); return nil })
	queued := f.queue(t.Context(), t)
	f.child.Kill() // the segment finds out by itself
	settest.Expect(t, f.taken, group.ErrOutcomeUnknown, group.ErrLeaderDied)
	settest.Expect(t, queued)
	if repairs.Load() != 1 || !slices.Equal(f.ran, []int{2}) {
		t.Errorf("%d repairs, then items %v ran; want one, then item 2 alone", repairs.Load(), f.ran)
	}
}

func TestCloseWaitsForRepair(t *testing.T) {
	for _, closed := range []string{"set", "segment"} {
		t.Run(closed, func(t *testing.T) {
			seg := peertest.Segment(t, segmentSize)
			repairing, proceed := make(chan struct{}), make(chan struct{})
			var repaired atomic.Bool
			f := follow(t.Context(), t, seg, "hang", func() error {
				close(repairing)
				<-proceed
				repaired.Store(true)
				return nil
			})
			peer := peertest.Attach(t, seg)
			f.child.Kill()
			go seg.Recover()
			settest.Receive(t, repairing)
			closing := settest.Go(func() error {
				err := map[string]io.Closer{"set": f.set, "segment": seg}[closed].Close()
				if !repaired.Load() {
					err = errors.New("Close returned while Repair ran")
				}
				return err
			})
			settest.Expect(t, f.taken, group.ErrClosed)
			awaitParkedOrGone(closing, "stopRepairs")
			set, err := settest.Open(peer)
			settest.Check(t, err)
			g, err := opener(group.Config[int]{Run: func([]int) error { return nil }})(set)
			settest.Check(t, err)
			later := submit(t.Context(), g, 2)
			settest.AwaitAsleep(t, set, 1)
			close(proceed)
			settest.Expect(t, closing)
			settest.Expect(t, later)
		})
	}
}

func TestCloseThatCutsRepairShortBreaksNobody(t *testing.T) {
	for _, closed := range []string{"set", "segment", "log, in a hook"} {
		t.Run(closed, func(t *testing.T) {
			seg := peertest.Segment(t, segmentSize+cond.Size(settest.Slots))
			repairing := make(chan struct{})
			logIsOpen, closeLog := context.WithCancel(t.Context())
			defer closeLog()
			var registry atomic.Pointer[cond.Registry]
			f := follow(t.Context(), t, seg, "hang", func() error {
				close(repairing)
				return registry.Load().Wait(logIsOpen, func() bool { return false })
			})
			r, err := cond.Open(f.set, "registry")
			settest.Check(t, err)
			registry.Store(r)
			f.child.Kill()
			var recovering sync.WaitGroup
			recovering.Go(seg.Recover)
			settest.Receive(t, repairing)

			// The peer finds a live leader, and so takes the death for repaired.
			var repairs atomic.Int32
			peer, err := opener(group.Config[int]{
				Run:    func([]int) error { return nil },
				Repair: func() error { repairs.Add(1); return nil },
			})(settest.Attach(t, seg))
			settest.Check(t, err)
			later := submit(t.Context(), peer, 2)
			switch closed {
			case "set":
				settest.Check(t, f.set.Close())
			case "log, in a hook":
				seg.OnClose(func() { closeLog(); recovering.Wait() })
				fallthrough
			default:
				settest.Check(t, seg.Close())
			}
			settest.Expect(t, later)
			if repairs.Load() != 1 {
				t.Errorf("the peer repaired %d times", repairs.Load())
			}
		})
	}
}

func TestSegmentCloseEndsAWaitInRepair(t *testing.T) {
	seg := peertest.Segment(t, segmentSize+sema.SemaphoreSize)
	never, err := sema.OpenSemaphore(seg, "never")
	settest.Check(t, err)
	repairing := make(chan struct{})
	f := follow(t.Context(), t, seg, "hang", func() error {
		close(repairing)
		return never.Wait(context.Background())
	})
	f.child.Kill() // the segment finds out, and Close must not wait for it first
	settest.Receive(t, repairing)
	settest.Expect(t, settest.Go(seg.Close))
}

func TestKilledLeaderBreaksTheGroupUntilItIsCreatedAnew(t *testing.T) {
	for name, repair := range map[string]func() error{
		"no repair":     nil,
		"failed repair": func() error { return errDisk },
		"panic":         func() error { panic("torn page") },
		"Goexit":        func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			segName := fmt.Sprintf("wakeup-test-group-%d", os.Getpid())
			create := func() *shm.Segment {
				seg, err := shm.Create(segName, shm.Config{Size: segmentSize})
				settest.Check(t, err)
				t.Cleanup(func() { _ = shm.Remove(segName); seg.Close() })
				return seg
			}
			seg := create()
			f := follow(t.Context(), t, seg, "hang", repair)
			queued := f.queue(t.Context(), t)
			f.child.Kill()
			seg.Recover()
			settest.Expect(t, f.taken, group.ErrOutcomeUnknown, group.ErrLeaderDied, group.ErrBroken)
			settest.Expect(t, queued, group.ErrBroken)
			why := map[string]string{"no repair": "has none", "failed repair": errDisk.Error(), "panic": "torn page", "Goexit": "Goexit"}[name]
			if err := f.Submit(t.Context(), 3); !errors.Is(err, group.ErrBroken) || !strings.Contains(err.Error(), why) {
				t.Errorf("got %v, want ErrBroken and %q", err, why)
			}
			if len(f.ran) != 0 {
				t.Errorf("items %v ran in a broken group", f.ran)
			}

			settest.Check(t, seg.Remove())
			set, err := settest.Open(create())
			settest.Check(t, err)
			g, err := opener(group.Config[int]{Run: func([]int) error { return nil }})(set)
			settest.Check(t, err)
			settest.Expect(t, submit(t.Context(), g, 4))
		})
	}
}

func TestLeaderKilledBeforeItsBatchBreaksNothing(t *testing.T) {
	seg, set := settest.Segment(t)
	var ran []int
	g, err := opener(group.Config[int]{Run: func(items []int) error { ran = append(ran, items...); return nil }})(set)
	settest.Check(t, err)
	child := peertest.Start(t, seg, leader, "hang")
	child.Line()
	queued := submit(t.Context(), g, 1)
	settest.AwaitAsleep(t, set, 2)
	child.Kill()
	seg.Recover()
	if settest.Expect(t, queued); !slices.Equal(ran, []int{1}) {
		t.Errorf("items %v ran, want the survivor's alone", ran)
	}
}

func TestContextEndsAWaitBehindAStoppedLeader(t *testing.T) {
	seg := peertest.Segment(t, segmentSize+settest.Room)
	ctx, cancel := context.WithCancel(t.Context())
	f := follow(ctx, t, seg, "hang", nil)
	f.child.Stop()
	queued := f.queue(ctx, t)
	settest.MakeRepairsDue(t, seg)
	seg.Recover() // must not take the leader for dead
	cancel()
	settest.Expect(t, f.taken, group.ErrOutcomeUnknown, context.Canceled)
	settest.Expect(t, queued, context.Canceled)
}
