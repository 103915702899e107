//go:build linux

package sema_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	wantErr(t, err, nil)
}

// scaled cuts a large count down for slow builds.
func scaled(n int) int {
	if testing.Short() || hook.Race {
		return n / 10
	}
	return n
}

func start(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(peertest.Patience):
		t.Fatal("hang")
	}
	return v
}

// until waits for a state that nothing announces.
func until(t testing.TB, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); !reached(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("hang before %s", what)
		}
	}
}

func segmentFor(t testing.TB, slots int) *shm.Segment {
	return peertest.Segment(t, sema.SetSize(slots)+sema.SemaphoreSize+cond.Size(slots))
}

func openSet(seg *shm.Segment, slots int) *sema.Set {
	return must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
}

func openSemaphore(seg *shm.Segment) *sema.Semaphore {
	return must(sema.OpenSemaphore(seg, "semaphore"))
}

func asleep(on observe.Source) int { return observe.Read(on).Waits.Asleep }

func awaitSleepers(t testing.TB, set *sema.Set, n int) {
	t.Helper()
	until(t, "the waiters sleep", func() bool { return asleep(set) == n })
}

// A place is where waiters and their poster are. The two are one handle
// unless the poster stands for another process.
type place int

const (
	ordinary place = iota
	sameProcess
	otherProcess
)

func (p place) String() string { return [...]string{"ordinary", "same_process", "other_process"}[p] }

func eachPlace(t *testing.T, test func(*testing.T, place)) {
	for p := range otherProcess + 1 {
		t.Run(p.String(), func(t *testing.T) { test(t, p) })
	}
}

func (p place) sets(t testing.TB, slots int) (waiters, poster *sema.Set, closeWaiters func() error) {
	if p == ordinary {
		set := must(sema.NewSet(sema.SetConfig{Slots: slots}))
		t.Cleanup(func() { set.Close() })
		return set, set, set.Close
	}
	seg := segmentFor(t, slots)
	waiters = openSet(seg, slots)
	if p == sameProcess {
		return waiters, waiters, waiters.Close
	}
	return waiters, openSet(peertest.Attach(t, seg), slots), seg.Close
}

func (p place) semaphores(t testing.TB) (waiters, poster *sema.Semaphore, closeWaiters func() error) {
	if p == ordinary {
		s := new(sema.Semaphore)
		return s, s, nil
	}
	seg := peertest.Segment(t, sema.SemaphoreSize)
	waiters = openSemaphore(seg)
	if p == sameProcess {
		return waiters, waiters, seg.Close
	}
	return waiters, openSemaphore(peertest.Attach(t, seg)), seg.Close
}

// A manner is how a slot's owner waits.
type manner struct {
	name  string
	sleep sema.Sleep
	wait  func(*sema.Slot, context.Context) error
}

var manners = []manner{
	{"goroutine", sema.Goroutine, (*sema.Slot).Wait},
	{"thread", sema.Thread, (*sema.Slot).Wait},
	{"auto", sema.Auto, (*sema.Slot).Wait},
	{"ticket", sema.Auto, waitInSelect},
}

func waitInSelect(slot *sema.Slot, ctx context.Context) error { //nolint:revive // shaped like a method
	ticket, err := slot.Prepare()
	if err != nil {
		return err
	}
	select {
	case <-ticket.Ready():
	case <-ctx.Done():
	}
	return ticket.Wait(ctx)
}

// A way is both ends of one semaphore of either kind.
type way struct {
	wait      func(context.Context) error
	tryWait   func() bool
	post      func() error
	postInto  func(*sema.Batch) error
	asleep    func() bool
	close     func() error // nil if there is nothing to close
	closed    func() bool
	steps     []string // the pause points on the waiter's way to sleep
	published string   // the pause point just after a post
	inKernel  bool     // the waiter blocks a thread
}

// sleeping starts a wait, and returns once it sleeps.
func (w way) sleeping(ctx context.Context, t testing.TB) <-chan error {
	t.Helper()
	done := start(func() error { return w.wait(ctx) })
	until(t, "the waiter sleeps", w.asleep)
	return done
}

func slotWay(t testing.TB, p place, m manner) way {
	waiters, poster, closeWaiters := p.sets(t, 4)
	slot := must(waiters.Acquire(m.sleep))
	w := way{
		wait:      func(ctx context.Context) error { return m.wait(slot, ctx) },
		tryWait:   slot.TryWait,
		post:      func() error { return poster.Post(slot.ID()) },
		postInto:  func(b *sema.Batch) error { return b.PostSlot(poster, slot.ID()) },
		asleep:    func() bool { return asleep(waiters) == 1 },
		closed:    func() bool { return observe.Read(waiters).Waits == nil },
		close:     closeWaiters,
		steps:     []string{"slot.sleep.checked", "slot.sleep.armed", "slot.sleep.rechecked"},
		published: "slot.post.published",
		inKernel:  m.name == "thread" || m.name == "auto" && p != ordinary,
	}
	if w.inKernel {
		w.steps = append(w.steps, "futex.wait.entered")
	} else if m.name == "ticket" {
		w.steps = []string{"slot.select.entered"}
	}
	return w
}

func semaphoreWay(t testing.TB, p place) way {
	waiters, poster, closeWaiters := p.semaphores(t)
	w := way{
		wait:      waiters.Wait,
		tryWait:   waiters.TryWait,
		post:      poster.Post,
		postInto:  func(b *sema.Batch) error { return b.PostN(poster, 1) },
		asleep:    func() bool { return asleep(waiters) == 1 },
		closed:    func() bool { return observe.Read(waiters).Waits == nil },
		close:     closeWaiters,
		steps:     []string{"semaphore.wait.empty", "semaphore.wait.queued", "waitq.wait.checked"},
		published: "semaphore.post.published",
		inKernel:  p != ordinary,
	}
	if w.inKernel {
		w.steps = []string{"semaphore.wait.empty", "semaphore.wait.queued", "waitq.listen.entered", "futex.wait.entered"}
	}
	return w
}

// eachOpener runs test for every way of sleeping, in every place.
func eachOpener(t *testing.T, test func(t *testing.T, open func(testing.TB) way)) {
	eachPlace(t, func(t *testing.T, p place) {
		for _, m := range manners {
			t.Run(m.name, func(t *testing.T) { test(t, func(t testing.TB) way { return slotWay(t, p, m) }) })
		}
		t.Run("semaphore", func(t *testing.T) { test(t, func(t testing.TB) way { return semaphoreWay(t, p) }) })
	})
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	eachOpener(t, func(t *testing.T, open func(testing.TB) way) { test(t, open(t)) })
}
