//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const fewSlots = 4

func openQueue(seg *shm.Segment) *syncrep.Queue {
	return must(syncrep.OpenQueue(must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: fewSlots})), "queue"))
}

var waker = peertest.Register("waker", func(seg *shm.Segment, args []string) error {
	q, s := openQueue(seg), must(sema.OpenSemaphore(seg, "semaphore"))
	dieAt(args[1])
	var err error
	switch args[0] {
	case "advance":
		err = q.Advance(1)
	case "close":
		q.CloseWithError(errors.New("the log is full"))
	case "post":
		err = s.Post()
	}
	return errors.Join(err, fmt.Errorf("never reached %s", args[1]))
})

// Under load another wake can cover for a dead waker's. Here none can, and only
// the watcher notices the death.
func TestKillTheOnlyWaker(t *testing.T) {
	for _, c := range []struct {
		action, point string
		want          error
	}{
		{"advance", "queue.advance.raised", nil},
		{"advance", "queue.release.unlinked", nil},
		{"advance", "slot.wake.entered", nil},
		{"advance", "slot.wake.owed", nil},
		{"advance", "batch.flush.gathered", nil},
		{"close", "queue.close.claimed", syncrep.ErrClosed},
		{"close", "queue.close.published", syncrep.ErrClosed},
		{"post", "semaphore.post.published", nil},
	} {
		t.Run(c.point, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), peertest.Patience)
			defer cancel()
			seg := peertest.Segment(t, sema.SetSize(fewSlots)+syncrep.QueueSize(fewSlots)+sema.SemaphoreSize)
			q, s := openQueue(seg), must(sema.OpenSemaphore(seg, "semaphore"))
			asleep, done := make(chan struct{}), make(chan error)
			sleeping := sync.OnceFunc(func() { close(asleep) })
			defer pause.Hook(func(point string) {
				if point == "futex.wait.entered" {
					sleeping()
				}
			})()
			go func() {
				if c.action == "post" {
					done <- s.Wait(ctx)
				} else {
					done <- q.Wait(ctx, 1)
				}
			}()
			<-asleep
			child := peertest.Start(t, seg, waker, c.action, c.point)
			if err := <-done; !errors.Is(err, c.want) || ctx.Err() != nil {
				t.Fatalf("the wait returned %v with its context at %v; want %v", err, ctx.Err(), c.want)
			}
			// A signal can end the futex wait, and so the wait, before the death is noticed.
			if state := child.Reap(); state.Exited() {
				t.Fatalf("the waker was not killed: %v", state)
			}
			seg.Recover()
			if _, deaths := seg.Departures(); deaths != 1 {
				t.Fatalf("%d deaths, want 1", deaths)
			}
		})
	}
}
