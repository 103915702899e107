package procarray_test

import (
	"context"
	"flag"
	"log"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	peertest.Main()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

type world = settest.World[*procarray.Array]

func open(set *sema.Set) (*procarray.Array, error) {
	return procarray.Open(set, "array", procarray.Config{Resolve: func(context.Context, procarray.ID) error { return nil }})
}

func openIn(seg *shm.Segment) (*procarray.Array, error) {
	set, err := settest.Open(seg)
	if err != nil {
		return nil, err
	}
	return open(set)
}

func newShared(t *testing.T) (*shm.Segment, *sema.Set, *procarray.Array) {
	t.Helper()
	seg, set := settest.Segment(t)
	a, err := open(set)
	settest.Check(t, err)
	return seg, set, a
}

func join(t *testing.T, a *procarray.Array) *procarray.Proc {
	t.Helper()
	p, err := a.Join(t.Context())
	settest.Check(t, err)
	return p
}

// begin joins, and opens a transaction that has an ID.
func begin(t *testing.T, a *procarray.Array) (*procarray.Proc, procarray.ID) {
	t.Helper()
	p := join(t, a)
	id, err := p.ID(t.Context())
	settest.Check(t, err)
	return p, id
}

func commit(ctx context.Context, p *procarray.Proc) <-chan error {
	return settest.Go(func() error { return p.Commit(ctx) })
}

// holdShared returns with the array's lock held, as by a long snapshot.
func holdShared(t *testing.T, a *procarray.Array) (release func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	held := make(chan struct{})
	result := settest.Go(func() error { return primitive.HoldShared(ctx, a, nil, func() { close(held); <-ctx.Done() }) })
	settest.Receive(t, held)
	return func() {
		t.Helper()
		cancel()
		settest.Expect(t, result)
	}
}

func expectRunning(t *testing.T, a *procarray.Array, id procarray.ID, want bool) {
	t.Helper()
	if got, err := a.InProgress(t.Context(), id); err != nil || got != want {
		t.Fatalf("InProgress(%d) = %v, %v; want %v", id, got, err, want)
	}
}

func expectOldest(t *testing.T, a *procarray.Array, want procarray.ID) {
	t.Helper()
	if got, err := a.OldestXmin(t.Context()); err != nil || got != want {
		t.Fatalf("OldestXmin = %d, %v; want %d", got, err, want)
	}
}

// awaitEnd is for an ID that is resolved in the background.
func awaitEnd(t *testing.T, a *procarray.Array, id procarray.ID) {
	t.Helper()
	for start := time.Now(); time.Since(start) < peertest.Patience; time.Sleep(time.Millisecond) {
		if running, err := a.InProgress(t.Context(), id); err != nil || !running {
			break
		}
	}
	expectRunning(t, a, id, false)
}
