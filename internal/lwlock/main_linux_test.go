package lwlock

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

// A guarded is a lock and the state that it guards.
type guarded struct {
	Lock
	*contents
}

type contents struct {
	left, right uint64 // equal, outside an exclusive hold
	workDone    atomic.Uint32
}

type world = settest.World[*guarded]

func (g *guarded) place(set *park.Set) func(*park.Layout) {
	return func(l *park.Layout) {
		g.Place(set, l)
		g.contents = park.Place[contents](l)
	}
}

func open(s *sema.Set) (*guarded, error) {
	set, g := (*park.Set)(s), new(guarded)
	region, err := set.Carve("lock", "test lock", g.place(set))
	if err != nil {
		return nil, err
	}
	g.Init(func(work Work, _ *park.Wakes) {
		g.right = g.left
		g.workDone.Or(uint32(work))
	})
	g.AdmitReaders()
	set.OnDeparture(region, g.Recover)
	return g, nil
}

type mode string

const (
	shared    mode = "shared"
	exclusive mode = "exclusive"
)

var modes = []mode{shared, exclusive}

func (m mode) class() Class {
	if m == shared {
		return 0
	}
	return 1
}

// with runs f under the lock.
func (g *guarded) with(ctx context.Context, m mode, f func()) error {
	s, err := g.set.Begin(nil)
	if err != nil {
		return err
	}
	defer s.End()
	lock, unlock := g.Lock.Lock, g.UnlockAndWake
	if m == shared {
		lock, unlock = g.RLock, g.RUnlock
	}
	if err := lock(ctx, s, m.class()); err != nil {
		return err
	}
	defer unlock()
	f()
	return nil
}

// pass starts a caller that takes the lock and releases it at once.
func (g *guarded) pass(ctx context.Context, m mode) <-chan error {
	return settest.Go(func() error { return g.with(ctx, m, func() {}) })
}

// hold returns with the lock held.
func (g *guarded) hold(t *testing.T, m mode) (release func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	held := make(chan struct{})
	result := settest.Go(func() error { return g.with(ctx, m, func() { close(held); <-ctx.Done() }) })
	settest.Receive(t, held)
	return func() {
		t.Helper()
		cancel()
		settest.Expect(t, result)
	}
}
