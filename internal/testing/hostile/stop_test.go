//go:build linux && pausepoints

package hostile

// A process is sent SIGSTOP while it only waits, in each state that a waiter can be in. Those
// that run must get in without it, and it must get in too once it continues.

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/locktest"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// manyWaiters is more than a test has the patience for, if each takes a poll.
const manyWaiters = 120

type lockMode string

const (
	asReader lockMode = "read"
	asWriter lockMode = "write"
)

func (m lockMode) take(l *locktest.Lock, slot *sema.Slot) (release func(), err error) {
	if m == asReader {
		return func() { l.RUnlock() }, l.Read(forever, slot)
	}
	return l.UnlockAndWake, l.Write(forever, slot)
}

func (m lockMode) pass(l *locktest.Lock, slot *sema.Slot) error {
	release, err := m.take(l, slot)
	if err == nil {
		release()
	}
	return err
}

// lockWaiter takes a mode, a number of callers and a point. It names the point whenever one
// reaches it, and waits there for a line.
var lockWaiter = peertest.Register("lock waiter", func(seg *shm.Segment, args []string) error {
	l := must(locktest.Open(must(settest.Open(seg)), "lock", func() {}))
	hook.OnPoint(func(point string) {
		if point == args[2] {
			fmt.Println(point)
			must(fmt.Scanln())
		}
	})
	var callers sync.WaitGroup
	for range must(strconv.Atoi(args[1])) {
		callers.Go(func() { must(0, lockMode(args[0]).pass(l, nil)) })
	}
	callers.Wait()
	return nil
})

// A stopScene is a lock, the process that is stopped while it waits for it, and a caller that runs.
type stopScene struct {
	*locktest.Lock
	t     *testing.T
	seg   *shm.Segment
	set   *sema.Set
	child *peertest.Child
	slot  *sema.Slot // the running caller's
	mode  lockMode
}

func (s *stopScene) start(mode lockMode, n int, point string) {
	s.child = peertest.Start(s.t, s.seg, lockWaiter, string(mode), strconv.Itoa(n), point)
}

func (s *stopScene) stopAsleep(mode lockMode, n int) {
	s.start(mode, n, "")
	settest.AwaitAsleep(s.t, s.set, n)
	s.child.Stop()
}

func (s *stopScene) stopAt(point string) {
	s.child.Expect(point)
	s.child.Stop()
	s.child.Send("")
}

func (s *stopScene) call() <-chan error {
	return settest.Go(func() error { return s.mode.pass(s.Lock, s.slot) })
}

// queue has the running caller sleep behind a writer, beside some others.
func (s *stopScene) queue(others int) <-chan error {
	result := s.call()
	settest.AwaitAsleep(s.t, s.set, others+1)
	return result
}

func stopWokenWriter(point string) func(*stopScene) <-chan error {
	return func(s *stopScene) <-chan error {
		// Writers are woken in turn, so this puts the running caller last.
		release := must(asWriter.take(s.Lock, nil))
		first := s.queue(0)
		release()
		settest.Expect(s.t, first)

		release = must(asWriter.take(s.Lock, nil))
		if point == "" {
			s.stopAsleep(asWriter, manyWaiters)
			defer release()
			return s.queue(manyWaiters)
		}
		s.start(asWriter, 1, point)
		settest.AwaitAsleep(s.t, s.set, 1)
		result := s.queue(1)
		release()
		s.stopAt(point)
		return result
	}
}

func stopLoser(mode lockMode) func(*stopScene) <-chan error {
	return func(s *stopScene) <-chan error {
		queued := "lock." + string(mode) + ".queued"
		must(asWriter.take(s.Lock, nil))
		s.start(mode, 1, queued)
		for range 4 {
			s.child.Expect(queued)
			var wakes park.Wakes
			if s.Unlock(&wakes); !s.TryLock(0) {
				s.t.Fatal("the lock is reserved too soon")
			}
			wakes.Flush()
			s.child.Send("")
		}
		s.stopAt(queued)
		s.child.Send("") // it may have to queue once more
		s.UnlockAndWake()
		return s.call()
	}
}

func stopPassed(mode lockMode) func(*stopScene) <-chan error {
	return func(s *stopScene) <-chan error {
		must(asWriter.take(s.Lock, nil))
		s.stopAsleep(mode, manyWaiters)
		s.UnlockAndWake()
		// A poll may pass over the sleepers first, and then nothing is ever reserved.
		for n := 0; n < 1<<20 && s.TryLock(0); n++ {
			s.UnlockAndWake()
		}
		return s.call()
	}
}

func stopBehindReaders(point string) func(*stopScene) <-chan error {
	return func(s *stopScene) <-chan error {
		release := must(asReader.take(s.Lock, nil))
		if point == "" {
			s.stopAsleep(asWriter, 1)
		} else {
			s.start(asWriter, 1, point)
			s.stopAt(point)
		}
		release()
		return s.call()
	}
}

// stopBehindAReaderThatStays lets the running caller queue before the stop, or after it.
func stopBehindAReaderThatStays(queuesFirst bool) func(*stopScene) <-chan error {
	return func(s *stopScene) <-chan error {
		release := must(asReader.take(s.Lock, nil))
		s.start(asWriter, 1, "")
		settest.AwaitAsleep(s.t, s.set, 1)
		for s.TryRLock(0) { // until the writer's patience is over
			s.RUnlock()
		}
		call := s.call
		if queuesFirst {
			result := s.queue(1)
			call = func() <-chan error { return result }
		}
		s.child.Stop()
		result := call()
		return settest.Go(func() error { defer release(); return <-result })
	}
}

func TestStoppedWaiterKeepsNobodyOutOfALock(t *testing.T) {
	reader, writer, both := []lockMode{asReader}, []lockMode{asWriter}, []lockMode{asWriter, asReader}
	for _, state := range []struct {
		name    string
		stop    func(*stopScene) <-chan error
		keptOut []lockMode
	}{
		{"the one writer woken", stopWokenWriter(""), writer},
		{"woken and about to try", stopWokenWriter("lock.write.unqueued"), writer},
		{"a writer that has lost too often", stopLoser(asWriter), writer},
		{"a reader that has lost too often", stopLoser(asReader), writer},
		{"writers that were passed too often", stopPassed(asWriter), writer},
		{"readers that were passed too often", stopPassed(asReader), writer},
		{"about to sleep until the readers leave", stopBehindReaders("lock.write.draining"), both},
		{"asleep until the readers leave", stopBehindReaders(""), both},
		{"asleep behind a reader that stays", stopBehindAReaderThatStays(false), reader},
		{"asleep with readers on both sides", stopBehindAReaderThatStays(true), reader},
	} {
		for _, mode := range state.keptOut {
			t.Run(state.name+"/"+string(mode), func(t *testing.T) {
				t.Parallel()
				seg, set := settest.Segment(t)
				l := must(locktest.Open(set, "lock", func() {}))
				s := &stopScene{Lock: l, t: t, seg: seg, set: set, slot: must(set.Acquire(sema.Goroutine)), mode: mode}
				settest.Expect(t, state.stop(s))
				s.child.Continue()
				s.child.Wait()
				if !l.TryLock(0) {
					t.Error("the lock is not left free")
				}
			})
		}
	}
}

// groupWaiter takes a cap, and submits one item for each line until an empty one.
var groupWaiter = peertest.Register("group waiter", func(seg *shm.Segment, args []string) error {
	cfg := group.Config[int]{MaxItems: must(strconv.Atoi(args[0])), Run: func([]int) error { return nil }}
	g := must(group.Open(must(settest.Open(seg)), "group", cfg))
	var members sync.WaitGroup
	defer members.Wait()
	for {
		var item int
		if n, _ := fmt.Scanln(&item); n == 0 {
			return nil
		}
		members.Go(func() { must(0, g.Submit(forever, item)) })
	}
})

func TestStoppedSuccessorKeepsNobodyFromLeadingAGroup(t *testing.T) {
	const members = 8
	for _, maxItems := range []int{0, 1} {
		t.Run(fmt.Sprint("cap ", maxItems), func(t *testing.T) {
			t.Parallel()
			seg, set := settest.Segment(t)
			var ran []int
			begun, finish := make(chan struct{}), make(chan struct{})
			g := must(group.Open(set, "group", group.Config[int]{MaxItems: maxItems, Run: func(items []int) error {
				if ran = append(ran, items...); len(ran) == 1 {
					close(begun)
					<-finish
				}
				return nil
			}}))
			// The lowest slot is offered the lead, so the child's process must have that.
			slots := make([]*sema.Slot, settest.Slots)
			for range slots {
				slot := must(set.Acquire(sema.Goroutine))
				slots[slot.ID().Index()] = slot
			}
			for _, slot := range slots[:members] {
				check(t, slot.Release())
			}
			submit := func(item int) <-chan error {
				return settest.Go(func() error { return g.With(slots[members+item]).Submit(forever, item) })
			}
			results, want := []<-chan error{submit(0)}, []int{0}
			settest.Receive(t, begun)
			child := peertest.Start(t, seg, groupWaiter, strconv.Itoa(maxItems))
			for item := 1; item <= members; item++ {
				if want = append(want, item); item%2 == 1 {
					child.Send(strconv.Itoa(item))
				} else {
					results = append(results, submit(item))
				}
				settest.AwaitAsleep(t, set, item)
			}
			child.Stop()
			close(finish)
			for _, result := range results {
				settest.Expect(t, result)
			}
			child.Continue()
			if child.Send("").Wait(); !slices.Equal(ran, want) {
				t.Errorf("the items ran as %v", ran)
			}
		})
	}
}

// slowWaker unmarks a writer, stays short of waking it until a poll has passed over it, and dies.
var slowWaker = peertest.Register("slow waker", func(seg *shm.Segment, _ []string) error {
	l := must(locktest.Open(must(settest.Open(seg)), "lock", func() {}))
	must(asWriter.take(l, nil))
	cue()
	polled := make(chan struct{})
	notePoll := sync.OnceFunc(func() { close(polled) })
	hook.OnPoint(func(point string) {
		switch point {
		case "lock.repair.unqueued":
			notePoll()
		case "slot.wake.entered":
			<-polled
			seg.Recover() // waits for that poll to end
			die()
		}
	})
	l.UnlockAndWake()
	return nil
})

// The writer is then in no queue, so only the waker's step shows that a wake is due.
func TestKillAWakerWhoseWriterWasPassedOver(t *testing.T) {
	seg, set := settest.Segment(t)
	l := must(locktest.Open(set, "lock", func() {}))
	child := peertest.Start(t, seg, slowWaker)
	child.Expect("ready")
	writer := settest.Go(func() error { return asWriter.pass(l, nil) })
	settest.AwaitAsleep(t, set, 1)
	// Either process's poll may be the one.
	var polled atomic.Bool
	defer hook.OnPoint(func(point string) {
		if point == "lock.repair.unqueued" {
			polled.Store(true)
		}
	})()
	child.Send("")
	for deadline := time.Now().Add(peertest.Patience); !polled.Load() && !child.Ended(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no poll passed the writer over")
		}
	}
	seg.Recover() // waits for this process's poll to end
	child.Kill()
	settest.Expect(t, writer)
}
