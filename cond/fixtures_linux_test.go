package cond_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

const (
	testSlots  = 300
	regionName = "tested"
)

var (
	background = context.Background()
	cancelled  = func() context.Context {
		ctx, cancel := context.WithCancel(background)
		cancel()
		return ctx
	}()
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func never() bool { return false }

// shortly returns a context for a wait that only its context can end.
func shortly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(background, time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

// A waiter is a ticket whose channel was taken before anything could wake it,
// so that only a wake makes the channel ready.
type waiter struct {
	cond.Ticket
	ready <-chan struct{}
}

func register(r *cond.Registry) waiter {
	ticket := must(r.Prepare())
	return waiter{ticket, ticket.Ready()}
}

func (w waiter) isWoken() bool {
	select {
	case <-w.Ready():
		return true
	default:
		return false
	}
}

func (w waiter) wantWaiting(t *testing.T) {
	t.Helper()
	if w.isWoken() {
		t.Fatal("a ticket is ready early")
	}
}

func (w waiter) wantWoken(t *testing.T) {
	t.Helper()
	settest.Receive(t, w.ready)
	wantError(t, w.Wait(cancelled), nil)
}

func newSegment(t *testing.T) *shm.Segment {
	return peertest.Segment(t, 1<<17+sema.SetSize(testSlots)+cond.Size(testSlots))
}

func openSet(seg *shm.Segment) *sema.Set {
	return must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: testSlots}))
}

func open(seg *shm.Segment) *cond.Registry { return must(cond.Open(openSet(seg), regionName)) }

// eachRegistry runs test in ordinary memory, and between two attachments to a segment.
func eachRegistry(t *testing.T, test func(t *testing.T, waiters, waker *cond.Registry)) {
	t.Run("memory", func(t *testing.T) {
		r := cond.New()
		test(t, r, r)
	})
	t.Run("segment", func(t *testing.T) {
		seg := newSegment(t)
		test(t, open(seg), open(peertest.Attach(t, seg)))
	})
}
