//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const fewSlots = 4

// A scene has one of each primitive that can be woken without a slot.
type scene struct {
	set       *sema.Set
	queue     *syncrep.Queue
	registry  *cond.Registry
	semaphore *sema.Semaphore
}

func openScene(seg *shm.Segment) scene {
	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: fewSlots}))
	return scene{set, must(syncrep.OpenQueue(set, "queue")), must(cond.Open(set, "registry")), must(sema.OpenSemaphore(seg, "semaphore"))}
}

var waker = peertest.Register("waker", func(seg *shm.Segment, args []string) error {
	s := openScene(seg)
	if args[0] == "signal" || args[0] == "broadcast" {
		// Any death wakes a registry. A Close that overtakes the call must too.
		hook.OnPoint(func(point string) {
			if point == args[1] && seg.Close() == nil {
				os.Exit(0)
			}
		})
	} else {
		dieAt(args[1])
	}
	var err error
	switch args[0] {
	case "advance":
		err = s.queue.Advance(1)
	case "close":
		s.queue.CloseWithError(errors.New("the log is full"))
	case "post":
		err = s.semaphore.Post()
	case "token":
		err = s.set.Post(sema.ID(must(strconv.ParseUint(args[2], 10, 64))))
	case "signal":
		s.registry.Signal()
	case "broadcast":
		s.registry.Broadcast()
	}
	return errors.Join(err, fmt.Errorf("never reached %s", args[1]))
})

// nextFutexWait is closed once a thread of this process needs a futex wake. Until then
// a waker has no call to make, and so never reaches the points around it.
func nextFutexWait(t *testing.T) <-chan struct{} {
	asleep := make(chan struct{})
	sleeping := sync.OnceFunc(func() { close(asleep) })
	t.Cleanup(hook.OnPoint(func(point string) {
		if point == "futex.wait.entered" {
			sleeping()
		}
	}))
	return asleep
}

// Under load another wake can cover for a dead waker's. Here none can, and the waker
// has no slot.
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
		{"token", "slot.post.published", nil},
		{"token", "batch.flush.gathered", nil},
		{"signal", "slot.wake.entered", nil},
		{"broadcast", "slot.wake.entered", nil},
	} {
		t.Run(c.point+"/"+c.action, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), peertest.Patience)
			defer cancel()
			seg := peertest.Segment(t, sema.SetSize(fewSlots)+syncrep.QueueSize(fewSlots)+cond.Size(fewSlots)+sema.SemaphoreSize)
			s := openScene(seg)
			slot := must(s.set.Acquire(sema.Auto))
			asleep, done := nextFutexWait(t), make(chan error)
			go func() {
				switch c.action {
				case "post":
					done <- s.semaphore.Wait(ctx)
				case "token":
					done <- slot.Wait(ctx)
				case "signal", "broadcast":
					done <- must(s.registry.With(slot).Prepare()).Wait(ctx)
				default:
					done <- s.queue.With(slot).Wait(ctx, 1)
				}
			}()
			<-asleep
			child := peertest.Start(t, seg, waker, c.action, c.point, fmt.Sprint(slot.ID()))
			if err := <-done; !errors.Is(err, c.want) || ctx.Err() != nil {
				t.Fatalf("the wait returned %v with its context at %v; want %v", err, ctx.Err(), c.want)
			}
			// A signal can end the futex wait, and so the wait, before the departure is noticed.
			if state := child.Reap(); state.ExitCode() > 0 {
				t.Fatalf("the waker did not end at its point: %v", state)
			}
		})
	}
}
