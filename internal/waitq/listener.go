package waitq

import (
	"context"
	"sync"

	"github.com/wakeup/wakeup/internal/hook"
)

// A Listener is how the watcher of a Queue sleeps on an Eventcount, as a thread.
type Listener struct {
	// Prepared is what Prepare gave before the last look that found nothing. Sleep uses it up.
	Prepared State

	watch Watch
	mu    sync.Mutex  // keeps Interrupt off memory that may be unmapped once Sleep has returned
	event *Eventcount // during Sleep
}

// Sleep returns when e is notified, ctx ends, or done is made true and Interrupt called.
// With nothing prepared it returns at once, since the caller has yet to look.
func (l *Listener) Sleep(ctx context.Context, e *Eventcount, done func() bool) error {
	prepared := l.Prepared
	if l.Prepared = 0; prepared == 0 {
		return nil
	}
	if err := ReserveThreads(1); err != nil {
		return err
	}
	defer ReleaseThreads(1)
	l.setEvent(e)
	defer l.setEvent(nil)
	if Follow(ctx, &l.watch, l, AsThread) != nil {
		defer context.AfterFunc(ctx, l.Interrupt)()
	}
	hook.At("waitq.listen.entered")
	// An interrupt that came before the event was set has woken nobody.
	if ctx.Err() != nil || done() {
		return nil
	}
	return e.Wait(prepared)
}

func (l *Listener) setEvent(e *Eventcount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.event = e
}

// Interrupt ends a Sleep that is under way, and with it those of other processes.
func (l *Listener) Interrupt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.event != nil {
		l.event.Interrupt()
	}
}
