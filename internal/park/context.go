package park

import (
	"context"
	"runtime"
	"weak"
)

// A watch turns the end of a context into an interrupt of a slot.
//
// A thread has no other way to notice. A goroutine can select on the context,
// but that costs about as much as the rest of the wake and locks a channel that
// thousands may share. Registering allocates, so a goroutine does it only for a
// context that it keeps coming back with. The registration outlives the wait.
type watch struct {
	done       <-chan struct{} // of the context last slept under
	streak     uint8           // sleeps in a row under it
	unregister func() bool
	cleanup    runtime.Cleanup
}

const streakToRegister = 8

// watchContext returns the channel that the sleeper must select on, or nil if
// ctx never ends or will interrupt the slot.
func (s *Slot) watchContext(ctx context.Context, must bool) <-chan struct{} {
	w, done := &s.watch, ctx.Done()
	if done == nil || done == s.watched {
		return nil
	}
	if done != w.done {
		s.stopWatching()
		w.done, w.streak = done, 0
	}
	if w.streak++; w.streak < streakToRegister && !must {
		return done
	}
	s.register(ctx)
	s.watched = done
	return nil
}

// register holds s weakly: a long-lived context must not keep a dropped
// primitive alive.
func (s *Slot) register(ctx context.Context) {
	slot := weak.Make(s)
	s.watch.unregister = context.AfterFunc(ctx, func() {
		if s := slot.Value(); s != nil {
			s.interrupt()
		}
	})
	s.watch.cleanup = runtime.AddCleanup(s, func(unregister func() bool) { unregister() }, s.watch.unregister)
}

func (s *Slot) stopWatching() {
	if w := &s.watch; s.watched != nil {
		s.watched = nil
		w.cleanup.Stop()
		w.unregister()
		w.unregister = nil
	}
}
