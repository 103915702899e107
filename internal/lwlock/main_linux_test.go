package lwlock_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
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
	lwlock.Lock
	*contents
	view primitive.View[*guarded]
}

type contents struct {
	left, right uint64 // equal, outside an exclusive hold
	workDone    atomic.Uint32
}

type world = settest.World[*guarded]

func (g *guarded) Place(l *table.Layout) {
	g.Lock.Place(l)
	g.contents = table.Place[contents](l)
}

func (g *guarded) Start(host park.Host) {
	g.Lock.Start(host, func(work lwlock.Work, _ *park.Wakes) {
		g.right = g.left
		g.workDone.Or(uint32(work))
	})
	g.AdmitReaders()
}

func (g *guarded) Idle(uint32) bool                  { return true }
func (g *guarded) Figures(park.Host) observe.Figures { return observe.Figures{} }

func open(set *sema.Set) (g *guarded, err error) {
	g = new(guarded)
	g.view, _, err = primitive.Open(set, "lock", kind.Kind{Family: kind.Lock}, g)
	return g, err
}

type mode string

const (
	shared    mode = "shared"
	exclusive mode = "exclusive"
)

var modes = []mode{shared, exclusive}

func (m mode) class() lwlock.Class {
	if m == shared {
		return 0
	}
	return 1
}

// with runs f under the lock.
func (g *guarded) with(ctx context.Context, m mode, f func()) error {
	return g.on(ctx, g.view, m, f)
}

// on is with, on a view's slot.
func (g *guarded) on(ctx context.Context, view primitive.View[*guarded], m mode, f func()) error {
	lock, unlock := g.Lock.Lock, g.UnlockAndWake
	if m == shared {
		lock, unlock = g.RLock, func() { g.RUnlock() }
	}
	return view.Call(ctx, func(call park.Call) error {
		if err := lock(ctx, call, m.class()); err != nil {
			return err
		}
		defer unlock()
		f()
		return nil
	})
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

func (g *guarded) Policy() park.RepairPolicy {
	return park.RepairPolicy{}
}
