//go:build linux && pausepoints

package hostile

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// A haltedWake is a waker that lets go of all that it holds, and is then stopped at a point short of its wake.
type haltedWake struct {
	points string // it stops at the last, having passed the others
	wake   func(ctx context.Context, set *sema.Set, untilWanted func()) error
	wait   func(ctx context.Context, set *sema.Set) error
}

func opened[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inAGroup returns a haltedWake in which the waiter's item is in the waker's batch, or is to lead the next.
func inAGroup(points string, sameBatch bool) haltedWake {
	open := func(set *sema.Set, untilWanted func()) *group.Group[int] {
		cfg := group.Config[int]{Run: func([]int) error { untilWanted(); return nil }}
		if sameBatch {
			cfg = group.Config[int]{Run: func([]int) error { return nil }, Enter: func(context.Context, *sema.Slot) error { untilWanted(); return nil }, Exit: func() {}}
		}
		return opened(group.Open(set, "group", cfg))
	}
	return haltedWake{
		points,
		func(ctx context.Context, set *sema.Set, untilWanted func()) error {
			return open(set, untilWanted).Submit(ctx, 0)
		},
		func(ctx context.Context, set *sema.Set) error { return open(set, func() {}).Submit(ctx, 0) },
	}
}

// inAnArray returns a haltedWake in which the waiter wants the end of the waker's transaction.
func inAnArray(points string, end func(*procarray.Proc, context.Context) error) haltedWake {
	open := func(set *sema.Set) *procarray.Array {
		return opened(procarray.Open(set, "array", procarray.Config{FirstID: 7}))
	}
	return haltedWake{
		points,
		func(ctx context.Context, set *sema.Set, untilWanted func()) error {
			p := opened(open(set).Join(ctx))
			opened(p.ID(ctx))
			untilWanted()
			return end(p, ctx)
		},
		func(ctx context.Context, set *sema.Set) error { return open(set).Wait(ctx, 7) },
	}
}

func inARegistry(points string, wake func(*cond.Registry)) haltedWake {
	return haltedWake{
		points,
		func(_ context.Context, set *sema.Set, untilWanted func()) error {
			r := opened(cond.Open(set, "registry"))
			untilWanted()
			wake(r)
			return nil
		},
		func(ctx context.Context, set *sema.Set) error {
			return opened(opened(cond.Open(set, "registry")).Prepare()).Wait(ctx)
		},
	}
}

var haltedWakes = map[string]haltedWake{
	"a member whose item has run":         inAGroup("group.resign.vacated", true),
	"a member that is to lead":            inAGroup("group.resign.vacated", false),
	"a member that has the offer":         inAGroup("group.resign.vacated slot.wake.entered", false),
	"a waiter for a commit":               inAnArray("lock.release.freed", (*procarray.Proc).Commit),
	"a waiter for a member that has left": inAnArray("lock.defer.noted", func(p *procarray.Proc, _ context.Context) error { p.Leave(); return nil }),
	"a registry's waiter":                 inARegistry("slot.wake.entered", (*cond.Registry).Broadcast),
	"a waiter that a broadcast has taken": inARegistry("marks.drain.top", (*cond.Registry).Broadcast),
	"a waiter that a signal has taken":    inARegistry("registry.signal.unmarked", (*cond.Registry).Signal),
	"a lock's reader": {
		"slot.wake.entered",
		func(ctx context.Context, set *sema.Set, untilWanted func()) error {
			m := opened(lock.Open(set, "lock", lock.Config{}))
			defer m.Unlock()
			defer untilWanted()
			return m.Lock(ctx)
		},
		func(ctx context.Context, set *sema.Set) error {
			return opened(lock.Open(set, "lock", lock.Config{})).RLock(ctx)
		},
	},
	"a waiter for a position": {
		"queue.advance.raised",
		func(_ context.Context, set *sema.Set, untilWanted func()) error {
			q := opened(syncrep.OpenQueue(set, "queue"))
			untilWanted()
			return q.Advance(5)
		},
		func(ctx context.Context, set *sema.Set) error {
			return opened(syncrep.OpenQueue(set, "queue")).Wait(ctx, 5)
		},
	},
}

var stoppedWaker = peertest.Register("stopped waker", func(seg *shm.Segment, args []string) error {
	h := haltedWakes[args[0]]
	points := strings.Fields(h.points)
	var left atomic.Int32
	hook.OnPoint(func(point string) {
		if n := int(left.Load()); n != 0 && point == points[len(points)-n] && left.Add(-1) == 0 {
			fmt.Println("stopping")
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // if that fails, the test hangs
			select {}
		}
	})
	return h.wake(context.Background(), opened(settest.Open(seg)), func() {
		fmt.Println("holding")
		opened(fmt.Scanln())
		left.Store(int32(len(points)))
	})
})

func TestWakerThatIsStoppedAfterLettingGoHoldsNobodyUp(t *testing.T) {
	for name, h := range haltedWakes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seg, set := settest.Segment(t)
			waker := peertest.Start(t, seg, stoppedWaker, name)
			waker.Expect("holding")
			waited := settest.Go(func() error { return h.wait(t.Context(), set) })
			settest.AwaitAsleep(t, set, 1)
			waker.Send("").Expect("stopping")
			settest.Expect(t, waited)
		})
	}
}
