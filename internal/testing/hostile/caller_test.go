//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/locktest"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// A duet is one caller that holds another up, and then lets it go. Each has a slot.
type duet struct {
	hold   func(slot *sema.Slot, meanwhile func()) error
	wait   func(slot *sema.Slot) error
	finish func() error // does what the holder may have died before; it wakes nobody twice
}

func lockDuet(hold, wait func(*locktest.Lock, context.Context, *sema.Slot) error, release func(*locktest.Lock)) func(*sema.Set) duet {
	return func(set *sema.Set) duet {
		l := must(locktest.Open(set, "lock", func() {}))
		return duet{
			hold: func(slot *sema.Slot, meanwhile func()) error {
				defer release(l)
				defer meanwhile()
				return hold(l, context.Background(), slot)
			},
			wait: func(slot *sema.Slot) error { return wait(l, context.Background(), slot) },
		}
	}
}

func groupDuet(batch int) func(*sema.Set) duet {
	return func(set *sema.Set) duet {
		enter := func() {}
		g := must(group.Open(set, "group", group.Config[int]{
			MaxItems: batch,
			Enter:    func(context.Context, *sema.Slot) error { enter(); return nil },
			Run:      func([]int) error { return nil },
			Repair:   func() error { return nil },
		}))
		return duet{
			hold: func(slot *sema.Slot, meanwhile func()) error {
				enter = meanwhile
				return g.With(slot).Submit(context.Background(), 0)
			},
			wait: func(slot *sema.Slot) error {
				if err := g.With(slot).Submit(context.Background(), 1); !errors.Is(err, group.ErrLeaderDied) {
					return err
				}
				return nil
			},
		}
	}
}

func primaryDuet(set *sema.Set) duet {
	ctx := context.Background()
	p := must(syncrep.OpenPrimary(ctx, set, "primary", syncrep.Config{Method: syncrep.Any, Count: 1, Names: []string{"*"}}))
	confirm := func(slot *sema.Slot, meanwhile func()) error {
		standby := must(p.With(slot).Connect(ctx, "standby"))
		standby.CaughtUp()
		meanwhile()
		return standby.Report(ctx, syncrep.Reply{Flush: 1})
	}
	return duet{
		hold:   confirm,
		wait:   func(slot *sema.Slot) error { return p.With(slot).Wait(ctx, syncrep.Flush, 1) },
		finish: func() error { return confirm(nil, func() {}) },
	}
}

// The holder has a signal, and passes it on.
func registryDuet(set *sema.Set) duet {
	r := must(cond.Open(set, "registry"))
	return duet{
		hold: func(slot *sema.Slot, meanwhile func()) error {
			ticket, err := r.With(slot).Prepare()
			r.Signal()
			meanwhile()
			ticket.Cancel()
			return err
		},
		wait: func(slot *sema.Slot) error { return must(r.With(slot).Prepare()).Wait(context.Background()) },
	}
}

var duets = map[string]func(*sema.Set) duet{
	"writer after writer": lockDuet((*locktest.Lock).Write, (*locktest.Lock).Write, (*locktest.Lock).UnlockAndWake),
	"reader after writer": lockDuet((*locktest.Lock).Write, (*locktest.Lock).Read, (*locktest.Lock).UnlockAndWake),
	"writer after reader": lockDuet((*locktest.Lock).Read, (*locktest.Lock).Write, func(l *locktest.Lock) { l.RUnlock() }),
	"follower":            groupDuet(2),
	"successor":           groupDuet(1),
	"signal":              registryDuet,
	"committer":           primaryDuet,
}

// holder dies at the nth point that it reaches after it has read a line.
var holder = peertest.Register("holder", func(seg *shm.Segment, args []string) error {
	set := must(settest.Open(seg))
	var left atomic.Int32
	left.Store(int32(must(strconv.Atoi(args[1]))))
	err := duets[args[0]](set).hold(must(set.Acquire(sema.Auto)), func() {
		fmt.Println("holding")
		must(fmt.Scanln())
		hook.OnPoint(func(string) {
			if left.Add(-1) == 0 {
				die()
			}
		})
	})
	left.Store(-1)
	return err
})

// A death outside a step wakes only those whom a repair knows of. So with nobody
// else to wake the waiter, the holder dies at each point of its way out in turn.
func TestKillTheOnlyHolder(t *testing.T) {
	for name, open := range duets {
		t.Run(name, func(t *testing.T) {
			nth, stride := 1, 1
			if testing.Short() {
				stride = 4
			}
			for killHolder(t, name, open, nth) {
				nth += stride
			}
			if nth < 5 {
				t.Errorf("only %d points were reached", nth-1)
			}
		})
	}
}

func killHolder(t *testing.T, name string, open func(*sema.Set) duet, nth int) (killed bool) {
	seg, set := settest.Segment(t)
	defer seg.Close()
	d := open(set)
	child := peertest.Start(t, seg, holder, name, fmt.Sprint(nth))
	child.Expect("holding")
	asleep := make(chan struct{})
	sleeping := sync.OnceFunc(func() { close(asleep) })
	defer hook.OnPoint(func(point string) {
		if point == "futex.wait.entered" {
			sleeping()
		}
	})()
	waiter := settest.Go(func() error { return d.wait(must(set.Acquire(sema.Thread))) })
	<-asleep
	state := child.Send("").Reap()
	if state.ExitCode() > 0 {
		t.Fatalf("the holder: %v", state)
	}
	if seg.Recover(); d.finish != nil {
		check(t, d.finish())
	}
	t.Log("point", nth)
	settest.Expect(t, waiter)
	return !state.Exited()
}

// starved is beaten to the lock until it is reserved for it, and hangs at a point on the way.
var starved = peertest.Register("starved", func(seg *shm.Segment, args []string) error {
	set := must(settest.Open(seg))
	l := must(locktest.Open(set, "lock", func() {}))
	beaten := false
	hook.OnPoint(func(point string) {
		switch {
		case point == "lock.read.admitted":
			beaten = l.TryLock(0)
		case point == "lock.read.queued" && beaten:
			l.UnlockAndWake()
		case point == args[0]:
			fmt.Println(point)
			select {}
		}
	})
	return l.Read(context.Background(), must(set.Acquire(sema.Auto)))
})

func TestKillAStarvedReader(t *testing.T) {
	for _, point := range []string{"lock.reserve.chosen", "lock.reserve.stored", "lock.read.unqueued"} {
		t.Run(point, func(t *testing.T) {
			seg, set := settest.Segment(t)
			l := must(locktest.Open(set, "lock", func() {}))
			child := peertest.Start(t, seg, starved, point)
			child.Expect(point)
			writer := settest.Go(func() error { return l.Write(t.Context(), must(set.Acquire(sema.Auto))) })
			settest.AwaitAsleep(t, set, 1)
			child.Kill()
			settest.Expect(t, writer)
		})
	}
}

// groupMember hangs in its batch once it has read a line. Given a number, it only repairs,
// and hangs at that entry of the group.
var groupMember = peertest.Register("group member", func(seg *shm.Segment, args []string) error {
	hang := func() error { fmt.Println("hangs"); select {} }
	cfg := group.Config[int]{
		Enter: func(context.Context, *sema.Slot) error { fmt.Println("leads"); _, err := fmt.Scanln(); return err },
		Run:   func([]int) error { return hang() },
	}
	if len(args) == 0 {
		return must(group.Open(must(settest.Open(seg)), "group", cfg)).Submit(context.Background(), 0)
	}
	left := must(strconv.Atoi(args[0]))
	hook.OnPoint(func(point string) {
		if point == "group.repair.next" {
			if left--; left < 0 {
				_ = hang()
			}
		}
	})
	cfg.Repair = func() error { return nil }
	must(group.Open(must(settest.Open(seg)), "group", cfg))
	fmt.Println("open")
	select {}
})

func TestKillAGroupsRepairer(t *testing.T) {
	for _, entry := range []string{"0", "1", "2", "3"} { // before, between and after the members'
		seg, set := settest.Segment(t)
		cfg := group.Config[int]{Run: func([]int) error { return nil }}
		g := must(group.Open(set, "group", cfg))
		slots := []*sema.Slot{must(set.Acquire(sema.Auto)), must(set.Acquire(sema.Auto))}
		repairer, leader := peertest.Start(t, seg, groupMember, entry), peertest.Start(t, seg, groupMember)
		repairer.Expect("open")
		leader.Expect("leads")
		taken := settest.Go(func() error { return g.With(slots[0]).Submit(t.Context(), 1) })
		settest.AwaitAsleep(t, set, 1)
		leader.Send("").Expect("hangs")
		queued := settest.Go(func() error { return g.With(slots[1]).Submit(t.Context(), 2) })
		settest.AwaitAsleep(t, set, 2)
		leader.Kill()
		repairer.Expect("hangs")
		repairer.Kill()
		cfg.Repair = func() error { return nil }
		must(group.Open(set, "group", cfg))
		settest.Expect(t, taken, group.ErrLeaderDied)
		settest.Expect(t, queued)
	}
}
