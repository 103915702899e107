package waitq

import (
	"context"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
	"weak"
)

type sleeper struct {
	watch       Watch
	interrupted chan struct{}
}

func newSleeper() *sleeper { return &sleeper{interrupted: make(chan struct{}, 1)} }

func (s *sleeper) Interrupt() { Send(s.interrupted) }

func (s *sleeper) isInterruptedBy(ctx context.Context) bool {
	return Follow(ctx, &s.watch, s, AsGoroutine) == nil
}

func registered(ctx context.Context, t *testing.T) *sleeper {
	t.Helper()
	s := newSleeper()
	for sleeps := 1; !s.isInterruptedBy(ctx); sleeps++ {
		if sleeps == 8 {
			t.Fatal("the eighth sleep in a row did not register")
		}
	}
	return s
}

func isRegistered(done <-chan struct{}) bool {
	_, ok := registrations.Load(done)
	return ok
}

func collectUntil(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !reached(); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func TestRegisteredContextInterruptsAnySleeperThatFollowsIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stays, leaves, joins := registered(ctx, t), registered(ctx, t), registered(t.Context(), t)
	if !leaves.isInterruptedBy(t.Context()) || !joins.isInterruptedBy(ctx) {
		t.Fatal("a sleeper did not find a registration at its first sleep under that context")
	}
	cancel()
	collectUntil(t, "both interrupts", func() bool { return len(stays.interrupted)+len(joins.interrupted) == 2 })
	if len(leaves.interrupted) != 0 {
		t.Error("a sleeper that had moved on was interrupted")
	}
}

func TestSleeperThatSleepsOnceJoinsNothing(t *testing.T) {
	registered(t.Context(), t)
	if newSleeper().isInterruptedBy(t.Context()) {
		t.Error("it has paid for a member")
	}
}

// Callers that pause between calls get a different pooled sleeper each time.
func TestCallersThatSwapSleepersStopSelecting(t *testing.T) {
	const callers = 200
	var contexts []context.Context
	var pool []*sleeper
	for range callers {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		contexts, pool = append(contexts, ctx), append(pool, newSleeper())
	}
	random, selects := rand.New(rand.NewPCG(1, 2)), 0
	round := func() {
		for _, ctx := range contexts {
			if !pool[random.IntN(callers)].isInterruptedBy(ctx) {
				selects++
			}
		}
	}
	for range 2000 {
		round()
	}
	selects = 0
	if allocations := testing.AllocsPerRun(10, round); selects != 0 || allocations != 0 {
		t.Errorf("%d sleeps still select, with %v allocations a round", selects, allocations)
	}
}

func TestFewContextsThatAreUsedOnceAreRegistered(t *testing.T) {
	s, found := newSleeper(), 0
	for range 10 * int(worthRegistering) {
		ctx, cancel := context.WithCancel(t.Context())
		if s.isInterruptedBy(ctx) {
			found++
		}
		cancel()
	}
	if found != 10 {
		t.Errorf("%d were registered, want 10", found)
	}
}

func TestEndedAndDroppedContextsLeaveNothing(t *testing.T) {
	ended, cancel := context.WithCancel(context.Background())
	dropped, never := context.WithCancel(context.Background())
	_ = never // so only the collector can end the registration
	registered(ended, t)
	registered(dropped, t)
	done := dropped.Done()
	cancel()
	collectUntil(t, "both forgotten", func() bool { return !isRegistered(ended.Done()) && !isRegistered(done) })
}

func TestRegistrationKeepsNoValuesAndNoSleepers(t *testing.T) {
	type key struct{}
	value := new([64]byte)
	weakValue := weak.Make(value)
	registered(context.WithValue(t.Context(), key{}, value), t)
	found, _ := registrations.Load(t.Context().Done())
	r := found.(*registration)
	collectUntil(t, "the value and the member go", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return weakValue.Value() == nil && r.members.Empty()
	})
}
