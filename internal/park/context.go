package park

import (
	"context"
	"runtime"
	"weak"
)

// A watch turns the end of a context into an interrupt of a slot.
//
// Without one, a thread registers with its context for each sleep, which
// allocates. A goroutine selects on it, which costs about as much as the rest of
// the wake and locks a channel that thousands may share. So a slot that keeps
// coming back with one context registers once, for longer than the wait.
type watch struct {
	done         <-chan struct{} // of the context last slept under
	registration weak.Pointer[registration]
	cleanup      runtime.Cleanup
	streak       uint8 // sleeps in a row under done
	refused      bool  // done's context cannot be registered with
}

// How many sleeps in a row make registering worth its cost.
const (
	threadStreak    = 2
	goroutineStreak = 8
)

// A registration belongs to its context. It and the slot know each other only
// weakly, so neither keeps the other alive, whatever the context's values reach.
type registration struct {
	slot weak.Pointer[Slot]
	stop func() bool
}

// watchContext returns the channel that the sleeper must watch by itself, or nil
// if ctx never ends or will interrupt the slot.
func (s *Slot) watchContext(ctx context.Context, how word) <-chan struct{} {
	w, done := &s.watch, ctx.Done()
	if done == nil || done == s.watched {
		return nil
	}
	if done != w.done {
		s.stopWatching()
		w.done, w.streak, w.refused = done, 0, false
	}
	if w.streak++; w.refused || w.streak < threadStreak || w.streak < goroutineStreak && how != asThread {
		return done
	}
	if w.refused = !s.register(ctx); w.refused {
		return done
	}
	s.watched = done
	return nil
}

func (s *Slot) register(ctx context.Context) bool {
	r, parent := &registration{slot: weak.Make(s)}, &standardOnly{Context: ctx}
	r.stop = context.AfterFunc(parent, func() {
		if s := r.slot.Value(); s != nil {
			s.interrupt()
		}
	})
	if parent.refused {
		return false
	}
	s.watch.registration = weak.Make(r)
	s.watch.cleanup = runtime.AddCleanup(s, unregister, s.watch.registration)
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

func unregister(registration weak.Pointer[registration]) {
	if r := registration.Value(); r != nil {
		r.stop()
	}
}

func (s *Slot) stopWatching() {
	if s.watched != nil {
		s.watched = nil
		s.watch.cleanup.Stop()
		unregister(s.watch.registration)
	}
}
