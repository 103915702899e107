package lock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// holder takes each lock that it is given, as "write:name" or "read:name", and keeps them.
// With "group" it does so in a batch function.
var holder = peertest.Register("holder", func(seg *shm.Segment, args []string) error {
	set, err := settest.Open(seg)
	if err != nil {
		return err
	}
	hold := func([]int) error {
		for _, arg := range args[1:] {
			mode, name, _ := strings.Cut(arg, ":")
			m, err := lock.Open(set, name, lock.Config{})
			if err == nil {
				err = map[string]func(context.Context) error{"write": m.Lock, "read": m.RLock}[mode](context.Background())
			}
			if err != nil {
				return err
			}
		}
		fmt.Println("holding")
		time.Sleep(time.Hour)
		return nil
	}
	if args[0] != "group" {
		return hold(nil)
	}
	g, err := group.Open(set, "group", group.Config[int]{Run: hold})
	if err != nil {
		return err
	}
	return g.Submit(context.Background(), 0)
})

func startHolder(t *testing.T, seg *shm.Segment, holds ...string) *peertest.Child {
	child := peertest.Start(t, seg, holder, append([]string{"alone"}, holds...)...)
	child.Expect("holding")
	return child
}

type counter struct{ atomic.Int32 }

func (c *counter) repair() error { c.Add(1); return nil }

func (c *counter) expect(t *testing.T, n int32) {
	t.Helper()
	if got := c.Load(); got != n {
		t.Fatalf("Repair ran %d times, want %d", got, n)
	}
}

func TestKilledReadersHoldsVanishWithNoRepair(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	m := open(t, set, repairs.repair)
	child := startHolder(t, seg, "read:lock", "read:lock")
	writer := write(t.Context(), m)
	settest.AwaitAsleep(t, set, 1)
	child.Kill()
	settest.Expect(t, writer)
	repairs.expect(t, 0)
}

func TestDeathLeavesLiveReadersAlone(t *testing.T) {
	seg, set := settest.Segment(t)
	m := open(t, set, nil)
	settest.Check(t, m.RLock(t.Context()))
	startHolder(t, seg, "read:lock").Kill()
	waiting := peertest.Start(t, seg, holder, "alone", "write:lock")
	settest.AwaitAsleep(t, set, 1)
	waiting.Kill() // it never got in, so the lock is not broken
	seg.Recover()
	if m.TryLock() || !m.TryRLock() {
		t.Fatal("after the deaths, the live reader must keep writers out and let readers in")
	}
	m.RUnlock()
	m.RUnlock()
	settest.Expect(t, write(t.Context(), m))
}

func TestKilledWriterIsRepairedOnceBeforeAnyoneEnters(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	begun, finish := make(chan struct{}), make(chan struct{})
	repair := func() error { repairs.Add(1); begun <- struct{}{}; <-finish; return nil }
	a, b := open(t, set, repair), open(t, settest.Attach(t, seg), repair)
	child := startHolder(t, seg, "write:lock")
	writer, reader := write(t.Context(), a), read(t.Context(), b)
	settest.AwaitAsleep(t, set, 2)
	child.Kill()
	settest.Receive(t, begun)
	if a.TryLock() || a.TryRLock() || b.TryLock() || b.TryRLock() || len(writer)+len(reader) != 0 {
		t.Error("a caller got in during Repair")
	}
	close(finish)
	settest.Expect(t, writer)
	settest.Expect(t, reader)
	settest.MakeRepairsDue(t, seg)
	seg.Recover()
	if repairs.expect(t, 1); *observe.Read(a).Repairs != 1 {
		t.Error("the figures do not count the repair")
	}
}

func TestLockIsBrokenIfRepairDoesNotMakeItGood(t *testing.T) {
	for want, repair := range map[string]func() error{
		"the config has none": nil,
		"no space":            func() error { return errors.New("no space") },
		"panic: oops":         func() error { panic("oops") },
		"Goexit":              func() error { runtime.Goexit(); return nil },
	} {
		t.Run(want, func(t *testing.T) {
			seg, set := settest.Segment(t)
			m := open(t, set, repair)
			child := startHolder(t, seg, "write:lock")
			waiters := []<-chan error{write(t.Context(), m), write(t.Context(), m), read(t.Context(), m)}
			settest.AwaitAsleep(t, set, len(waiters))
			child.Kill()
			for _, waiter := range waiters {
				if err := settest.Receive(t, waiter); !errors.Is(err, lock.ErrBroken) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			}
			if late := open(t, settest.Attach(t, seg), new(counter).repair); late.TryLock() || late.TryRLock() {
				t.Error("a broken lock was taken")
			}
		})
	}
}

func TestLockWaitsForAProcessThatHasARepair(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	service := settest.Attach(t, seg)
	open(t, service, repairs.repair)
	settest.Check(t, service.Close())
	exporter := open(t, set, nil)
	startHolder(t, seg, "write:lock").Kill()
	seg.Recover()
	reader := read(t.Context(), exporter)
	settest.AwaitAsleep(t, set, 1)
	open(t, settest.Attach(t, seg), repairs.repair)
	repairs.expect(t, 1)
	settest.Expect(t, reader)
}

func TestClosingEndsHoldsAsADeathDoes(t *testing.T) {
	for _, what := range []string{"set", "segment"} {
		for mode, want := range map[string]int32{"write": 1, "read": 0} {
			t.Run(what+"/"+mode, func(t *testing.T) {
				seg, set := settest.Segment(t)
				var repairs counter
				stays, peer := open(t, set, repairs.repair), peertest.Attach(t, seg)
				peersSet, err := settest.Open(peer)
				settest.Check(t, err)
				goes := open(t, peersSet, repairs.repair)
				settest.Check(t, map[string]func(context.Context) error{"write": goes.Lock, "read": goes.RLock}[mode](t.Context()))
				next := settest.Go(func() error { return stays.Lock(t.Context()) })
				settest.AwaitAsleep(t, set, 1)
				settest.Check(t, map[string]func() error{"set": peersSet.Close, "segment": peer.Close}[what]())
				settest.Expect(t, next)
				repairs.expect(t, want)
				goes.Unlock()
				goes.RUnlock()
				settest.Expect(t, write(t.Context(), goes), lock.ErrClosed)
				stays.Unlock() // it would panic if the closed handle had ended its hold
				settest.Expect(t, read(t.Context(), goes), lock.ErrClosed)
			})
		}
	}
}

func TestHandleOfAClosedSetCannotEndItsSuccessorsHold(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	old := open(t, set, repairs.repair)
	settest.Check(t, old.Lock(t.Context()))
	settest.Check(t, set.Close())
	set, err := settest.Open(seg)
	settest.Check(t, err)
	m := open(t, set, repairs.repair)
	repairs.expect(t, 1)
	settest.Check(t, m.Lock(t.Context()))
	old.Unlock()
	m.Unlock()
	settest.Check(t, m.RLock(t.Context()))
	old.RUnlock()
	m.RUnlock()
}

func TestCloseThatCutsALocksRepairShortBreaksNobody(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	begun := make(chan struct{})
	idle, err := sema.OpenWeighted(set, "none", 0)
	settest.Check(t, err)
	open(t, set, func() error { close(begun); return idle.Acquire(context.Background(), 1) })
	startHolder(t, seg, "write:lock").Kill()
	settest.Receive(t, begun)
	other := open(t, settest.Attach(t, seg), repairs.repair)
	settest.Check(t, set.Close())
	settest.Expect(t, write(t.Context(), other))
	repairs.expect(t, 1)
}

// The one survivor must not wait in one function for a repair that it would run next.
func TestRepairsMayTakeOtherLocksOfTheSameDead(t *testing.T) {
	seg, set := settest.Segment(t)
	var locks [3]*lock.RWMutex
	taking := func(i int) func() error { return func() error { return <-write(context.Background(), locks[i]) } }
	g, err := group.Open(set, "group", group.Config[int]{Run: func([]int) error { return nil }, Repair: taking(0)})
	settest.Check(t, err)
	for i, repair := range []func() error{taking(1), taking(2), nil} {
		locks[i], err = lock.Open(set, fmt.Sprint(i), lock.Config{Repair: repair})
		settest.Check(t, err)
	}
	child := peertest.Start(t, seg, holder, "group", "write:0", "write:1", "read:2")
	child.Expect("holding")
	child.Kill()
	settest.Expect(t, settest.Go(func() error { return g.Submit(t.Context(), 0) }))
}

func TestStoppedWriterKeepsTheLock(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	m := open(t, set, repairs.repair)
	startHolder(t, seg, "write:lock").Stop()
	settest.MakeRepairsDue(t, seg)
	if seg.Recover(); m.TryRLock() {
		t.Error("a reader got in")
	}
	repairs.expect(t, 0)
}

// A release wakes no second writer while one is on its way. That one may never come, and
// then the poll passes over it.
func TestStoppedWaiterDoesNotHoldUpLaterOnes(t *testing.T) {
	seg, set := settest.Segment(t)
	m := open(t, set, nil)
	settest.Check(t, m.Lock(t.Context()))
	child := peertest.Start(t, seg, holder, "alone", "write:lock")
	settest.AwaitAsleep(t, set, 1)
	child.Stop()
	m.Unlock()
	settest.Check(t, m.Lock(t.Context()))
	later := write(t.Context(), m)
	settest.AwaitAsleep(t, set, 2)
	m.Unlock()
	settest.Expect(t, later)
}

func TestUnlockAfterCloseDoesNotSpareTheRepair(t *testing.T) {
	seg, set := settest.Segment(t)
	var repairs counter
	old := open(t, set, repairs.repair)
	settest.Check(t, old.Lock(t.Context()))
	settest.Check(t, set.Close())
	old.Unlock()
	open(t, settest.Attach(t, seg), repairs.repair)
	repairs.expect(t, 1)
}

func TestStrayUnlockCannotEndARepairsHold(t *testing.T) {
	seg, set := settest.Segment(t)
	begun, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	m := open(t, set, func() error { close(begun); <-finish; return nil })
	startHolder(t, seg, "write:lock").Kill()
	settest.Receive(t, begun)
	defer func() {
		if recover() == nil || m.TryRLock() {
			t.Error("the Unlock was taken for the repairer's")
		}
	}()
	m.Unlock()
}

func TestRepairThatWaitsForALockOutlastsItsHoldersDeath(t *testing.T) {
	for _, mode := range []string{"write", "read"} {
		t.Run(mode, func(t *testing.T) {
			seg, set := settest.Segment(t)
			inner, err := lock.Open(set, "inner", lock.Config{Repair: new(counter).repair})
			settest.Check(t, err)
			m := open(t, set, func() error { return <-write(context.Background(), inner) })
			first, second := startHolder(t, seg, "write:lock"), startHolder(t, seg, mode+":inner")
			first.Kill()
			settest.AwaitAsleep(t, set, 1)
			second.Kill()
			settest.Expect(t, write(t.Context(), m))
		})
	}
}

func TestCloseStrikesOutARowThatIsChanging(t *testing.T) {
	seg, set := settest.Segment(t)
	m, peer := open(t, set, nil), peertest.Attach(t, seg)
	for range 100 {
		peersSet, err := settest.Open(peer)
		settest.Check(t, err)
		old := open(t, peersSet, nil)
		settest.Check(t, old.RLock(t.Context()))
		var stop atomic.Bool
		busy := settest.Go(func() error {
			for !stop.Load() {
				if old.TryRLock() {
					old.RUnlock()
				}
			}
			return nil
		})
		runtime.Gosched()
		settest.Check(t, peersSet.Close())
		stop.Store(true)
		settest.Expect(t, busy)
		settest.Expect(t, write(t.Context(), m))
	}
}
