package waitq

// This file turns the end of a context into an interrupt of a sleeper.
//
// Without it, a thread registers with its context for each sleep, which
// allocates. A goroutine selects on it, which costs about as much as the rest of
// the wake and locks a channel that thousands may share. So a sleeper that keeps
// coming back with one context registers once, for longer than the wait.

import (
	"context"
	"runtime"
	"weak"
)

// How many sleeps in a row make registering worth its cost.
const (
	ThreadStreak    = 2
	GoroutineStreak = 8
)

// A Watch is a part of one sleeper, an S. One goroutine uses it at a time.
type Watch[S any] struct {
	done         <-chan struct{} // of the context last slept under
	registration weak.Pointer[registration[S]]
	cleanup      runtime.Cleanup
	streak       uint8 // sleeps in a row under done
	refused      bool  // done's context cannot be registered with
	registered   bool
}

// A registration belongs to its context. It and the sleeper know each other only
// weakly, so neither keeps the other alive, whatever the context's values reach.
type registration[S any] struct {
	sleeper weak.Pointer[S]
	stop    func() bool
}

// Note counts a sleep under ctx, which can end. It reports whether, from now until
// Stop or a sleep under another context, that end will call interrupt.
func (w *Watch[S]) Note(ctx context.Context, streak uint8, sleeper *S, interrupt func(*S)) bool {
	if done := ctx.Done(); done != w.done {
		w.Stop()
		w.done, w.streak, w.refused = done, 0, false
	}
	if w.streak++; !w.registered && !w.refused && w.streak >= streak {
		w.registered = w.register(ctx, sleeper, interrupt)
		w.refused = !w.registered
	}
	return w.registered
}

func (w *Watch[S]) register(ctx context.Context, sleeper *S, interrupt func(*S)) bool {
	r, parent := &registration[S]{sleeper: weak.Make(sleeper)}, &standardOnly{Context: ctx}
	r.stop = context.AfterFunc(parent, func() {
		if s := r.sleeper.Value(); s != nil {
			interrupt(s)
		}
	})
	if parent.refused {
		return false
	}
	w.registration = weak.Make(r)
	w.cleanup = runtime.AddCleanup(sleeper, unregister[S], w.registration)
	return true
}

// standardOnly refuses a context with a Done channel of its own, the only kind
// for which package context calls the method below. Watching one takes a
// goroutine, which would outlive the wait and keep the context's values alive.
type standardOnly struct {
	context.Context
	refused bool
}

func (c *standardOnly) AfterFunc(func()) func() bool {
	c.refused = true
	return func() bool { return true }
}

func unregister[S any](registration weak.Pointer[registration[S]]) {
	if r := registration.Value(); r != nil {
		r.stop()
	}
}

// Stop ends the registration, if there is one.
func (w *Watch[S]) Stop() {
	if w.registered {
		w.registered = false
		w.cleanup.Stop()
		unregister(w.registration)
	}
}
