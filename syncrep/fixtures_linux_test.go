package syncrep

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	peertest.Main()
	// Defaults, which the command line can override.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	testSlots  = 128
	regionName = "tested"
)

var background = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// wantError checks that err matches each of targets, or is nil if there are none.
func wantError(t failer, err error, targets ...error) {
	t.Helper()
	if len(targets) == 0 && err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(background)
	cancel()
	return ctx
}()

// shortly returns a context for a wait that only its context can end.
func shortly(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(background, time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t failer, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(peertest.Patience):
		t.Fatalf("a wait hangs")
	}
	return value
}

// A waiter is a ticket whose channel was taken before anything could release
// it, so that only a wake makes the channel ready.
type waiter struct {
	Ticket
	ready <-chan struct{}
}

func watch(ticket Ticket, err error) waiter {
	return waiter{must(ticket, err), ticket.Ready()}
}

func (w waiter) wantWaiting(t failer) {
	t.Helper()
	select {
	case <-w.Ready():
		t.Fatalf("a ticket is ready early")
	default:
	}
}

func (w waiter) wantReleased(t failer, targets ...error) {
	t.Helper()
	receive(t, w.ready)
	wantError(t, w.Wait(cancelled), targets...)
}

func newSegment(t testing.TB) *shm.Segment {
	return peertest.Segment(t, 1<<17+sema.SetSize(testSlots)+max(QueueSize(testSlots), WatermarkSize(testSlots), PrimarySize(testSlots)))
}

func openSet(seg *shm.Segment) *sema.Set {
	return must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: testSlots}))
}

func openQueue(seg *shm.Segment) *Queue { return must(OpenQueue(openSet(seg), regionName)) }

func openPrimary(seg *shm.Segment, setting string) *Primary {
	return underTest(OpenPrimary(background, openSet(seg), regionName, config(setting)))
}

// changesUnderTest is what eachVariant has chosen.
var changesUnderTest = primitive.All

func underTest(p *Primary, err error) *Primary {
	primitive.UseOnly(must(p, err), changesUnderTest)
	return p
}

func config(setting string) Config { return must(ParseStandbyNames(setting)) }

// A home is where a primitive lives. It gives two handles, which in a segment
// belong to different attachments.
type home string

const (
	inMemory  home = "memory"
	inSegment home = "segment"
)

func eachHome(t *testing.T, test func(*testing.T, home)) {
	for _, h := range []home{inMemory, inSegment} {
		t.Run(string(h), func(t *testing.T) { test(t, h) })
	}
}

func (h home) queue(t testing.TB) (waiters, advancer *Queue) {
	if h == inMemory {
		q := NewQueue()
		return q, q
	}
	seg := newSegment(t)
	return openQueue(seg), openQueue(peertest.Attach(t, seg))
}

func (h home) primary(t testing.TB, setting string) (commits, senders *Primary) {
	if h == inMemory {
		p := underTest(NewPrimary(config(setting)))
		return p, p
	}
	seg := newSegment(t)
	return openPrimary(seg, setting), openPrimary(peertest.Attach(t, seg), setting)
}

func eachQueue(t *testing.T, test func(t *testing.T, waiters, advancer *Queue)) {
	eachHome(t, func(t *testing.T, h home) {
		waiters, advancer := h.queue(t)
		test(t, waiters, advancer)
	})
}

// eachVariant runs test under every set of the four changes, or under none and
// all in a short run.
func eachVariant(t *testing.T, test func(*testing.T)) {
	defer func() { changesUnderTest = primitive.All }()
	for changes := range primitive.All + 1 {
		if !testing.Short() || changes == primitive.Base || changes == primitive.All {
			changesUnderTest = changes
			t.Run(fmt.Sprintf("changes=%04b", changes), test)
		}
	}
}

func eachPrimary(t *testing.T, setting string, test func(t *testing.T, commits, senders *Primary)) {
	eachVariant(t, func(t *testing.T) {
		eachHome(t, func(t *testing.T, h home) {
			commits, senders := h.primary(t, setting)
			test(t, commits, senders)
		})
	})
}

// join connects a standby that has caught up.
func join(p *Primary, name string) *Standby {
	standby := must(p.Connect(background, name))
	standby.CaughtUp()
	return standby
}

func at(pos Position) Reply { return Reply{pos, pos, pos} }

func report(t failer, standby *Standby, pos Position) {
	t.Helper()
	wantError(t, standby.Report(background, at(pos)))
}

func commit(p *Primary, pos Position) waiter { return watch(p.Enqueue(background, Flush, pos)) }

func wantFlushed(t failer, p *Primary, want Position) {
	t.Helper()
	if got := p.Position(Flush); got != want {
		t.Fatalf("the flush position is %d, want %d", got, want)
	}
}

// holdLock stands for a holder that is slow or stopped.
func holdLock(t failer, q *queues) (unlock func()) {
	t.Helper()
	if !q.lock.TryLock(waiterClass) {
		t.Fatalf("the lock is not free")
	}
	return q.unlock
}

func depth(source observe.Source) (waiters int) {
	for _, level := range observe.Read(source).Levels {
		waiters += level.Depth
	}
	return waiters
}

func acquisitions(p *Primary, name string) uint64 {
	for _, lock := range observe.Read(p).Locks {
		if lock.Name == name {
			return lock.Acquired
		}
	}
	panic("no lock class " + name)
}
