package edges

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

var background = context.Background()

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// A ticket is any package's.
type ticket interface {
	Ready() <-chan struct{}
	Wait(context.Context) error
	Cancel()
}

// A subject is a primitive behind the operations that most of them have. slot may be nil.
type subject struct {
	source  observe.Source
	use     func(ctx context.Context, slot *sema.Slot) error // waits for release, if there is one
	prepare func(slot *sema.Slot) (ticket, error)            // nil if it has no tickets
	release func()                                           // ends every wait so far
}

var subjects = map[string]func(set *sema.Set) subject{
	"registry": func(set *sema.Set) subject {
		r := must(cond.Open(set, "subject"))
		return ticketed(r, func(slot *sema.Slot) (ticket, error) { return r.With(slot).Prepare() }, r.Broadcast)
	},
	"queue": func(set *sema.Set) subject {
		q := must(syncrep.OpenQueue(set, "subject"))
		var scatter syncrep.Position // so that waiters go in the heap
		return ticketed(q, func(slot *sema.Slot) (ticket, error) {
			scatter = (scatter + 7) % 100
			return q.With(slot).Enqueue(background, q.Position()+1+scatter)
		}, func() { _ = q.Advance(q.Position() + 100) })
	},
	"watermark": func(set *sema.Set) subject {
		w := must(syncrep.OpenWatermark(set, "subject", syncrep.WatermarkConfig{}))
		return ticketed(w, func(slot *sema.Slot) (ticket, error) { return w.With(slot).Enqueue(background, w.Position()+1) }, func() {
			next := w.Position() + 1
			_ = errors.Join(w.Begin(background, next), w.Done(next))
		})
	},
	"primary": func(set *sema.Set) subject {
		p := must(syncrep.OpenPrimary(background, set, "subject", syncrep.Config{Count: 1, Names: []string{"*"}}))
		return ticketed(p, func(slot *sema.Slot) (ticket, error) {
			return p.With(slot).Enqueue(background, syncrep.Flush, p.Position(syncrep.Flush)+1)
		}, func() {
			standby := must(p.Connect(background, "standby"))
			defer standby.Close()
			standby.CaughtUp()
			_ = standby.Report(background, syncrep.Reply{Flush: p.Position(syncrep.Flush) + 1})
		})
	},
	"group": func(set *sema.Set) subject {
		g := must(group.Open(set, "subject", group.Config[int]{Run: func([]int) error { return nil }}))
		return subject{source: g, use: func(ctx context.Context, slot *sema.Slot) error { return g.With(slot).Submit(ctx, 1) }}
	},
	"lock": func(set *sema.Set) subject {
		m := must(lock.Open(set, "subject", lock.Config{}))
		m.TryRLock() // so that writers wait
		return subject{source: m, use: func(ctx context.Context, slot *sema.Slot) error { return m.With(slot).Lock(ctx) }}
	},
	"weighted": func(set *sema.Set) subject {
		w := must(sema.OpenWeighted(set, "subject", 1))
		w.TryAcquire(1)
		return subject{source: w, use: func(ctx context.Context, slot *sema.Slot) error { return w.With(slot).Acquire(ctx, 1) }}
	},
	"pipeline": func(set *sema.Set) subject {
		p := must(pipeline.Open(set, "subject", pipeline.Config{MaxClients: 2, MaxInFlight: 5, MaxRequest: 100, MaxReply: 200, Buffer: 1000}))
		return subject{source: p, use: func(ctx context.Context, slot *sema.Slot) error {
			return p.With(slot).Lead(ctx, func(*pipeline.Leader) error { return nil })
		}}
	},
	"array": func(set *sema.Set) subject {
		a := must(procarray.Open(set, "subject", procarray.Config{}))
		return subject{source: a, use: func(ctx context.Context, slot *sema.Slot) error {
			p, err := a.With(slot).Join(ctx)
			if err == nil {
				p.Leave()
			}
			return err
		}}
	},
}

func ticketed(source observe.Source, prepare func(*sema.Slot) (ticket, error), release func()) subject {
	return subject{source, func(ctx context.Context, slot *sema.Slot) error {
		ticket, _ := prepare(slot)
		return ticket.Wait(ctx)
	}, prepare, release}
}

func eachSubject(t *testing.T, test func(t *testing.T, open func(*sema.Set) subject)) {
	for name, open := range subjects {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

// eachTicketed is eachSubject for those that have tickets.
func eachTicketed(t *testing.T, test func(t *testing.T, open func(*sema.Set) subject)) {
	for name, open := range subjects {
		if open(primitive.Private()).prepare != nil {
			t.Run(name, func(t *testing.T) { test(t, open) })
		}
	}
}

func newSet(t *testing.T, slots int) *sema.Set {
	set := must(sema.NewSet(sema.SetConfig{Slots: slots}))
	t.Cleanup(func() { set.Close() })
	return set
}

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}
