//go:build linux && pausepoints

package sema_test

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/wake"
)

// startPaused runs f, and returns once someone is held at point.
func startPaused(t *testing.T, point string, f func() error) (done <-chan error, resume func()) {
	t.Helper()
	var taken atomic.Bool
	reached, resumed := make(chan struct{}), make(chan struct{})
	t.Cleanup(pause.Hook(func(at string) {
		if at == point && !taken.Swap(true) {
			close(reached)
			<-resumed
		}
	}))
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	done = start(f)
	receive(t, reached)
	return done, resume
}

func eachStep(t *testing.T, test func(t *testing.T, w way, step string)) {
	eachOpener(t, func(t *testing.T, open func(testing.TB) way) {
		for _, step := range open(t).steps {
			t.Run(step, func(t *testing.T) { test(t, open(t), step) })
		}
	})
}

func TestPostBetweenCheckAndSleepIsNotLost(t *testing.T) {
	eachStep(t, func(t *testing.T, w way, step string) {
		done, resume := startPaused(t, step, func() error { return w.wait(context.Background()) })
		check(t, w.post())
		resume()
		check(t, receive(t, done))
	})
}

func TestPostWhileTheDoorbellGoesToSleepIsNotLost(t *testing.T) {
	for _, step := range []string{"doorbell.pump.taken", "doorbell.pump.idle", "doorbell.pump.armed", "futex.wait.entered"} {
		t.Run(step, func(t *testing.T) {
			w := slotWay(t, otherProcess, manners[0])
			done, resume := startPaused(t, step, func() error { return w.wait(context.Background()) })
			until(t, "the waiter sleeps", w.asleep)
			check(t, w.post())
			resume()
			check(t, receive(t, done))
		})
	}
}

func TestCancelBetweenCheckAndSleepEndsTheWait(t *testing.T) {
	// A slot watches a context in another way once it has often slept under it.
	for name, earlierSleeps := range map[string]int{"fresh": 0, "reused": 10} {
		t.Run(name, func(t *testing.T) {
			eachStep(t, func(t *testing.T, w way, step string) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				for range earlierSleeps {
					done := w.sleeping(ctx, t)
					check(t, w.post())
					check(t, receive(t, done))
				}
				done, resume := startPaused(t, step, func() error { return w.wait(ctx) })
				cancel()
				resume()
				wantErr(t, receive(t, done), context.Canceled)
			})
		})
	}
}

func TestTokensTakenAndReturnedAroundAPausedWaiter(t *testing.T) {
	for name, wakesSoFar := range map[string]uint64{"new": 0, "about_to_wrap": 1<<32 - 4} {
		for _, step := range []string{"semaphore.wait.empty", "semaphore.scout.armed", "futex.wait.entered"} {
			t.Run(name+"/"+step, func(t *testing.T) {
				seg := peertest.Segment(t, sema.SemaphoreSize)
				overlay.Value[atomic.Uint64](must(seg.Region("semaphore", sema.SemaphoreSize))).Store(wakesSoFar)
				slow, other := openSemaphore(seg), openSemaphore(peertest.Attach(t, seg))
				paused, resume := startPaused(t, step, func() error { return slow.Wait(context.Background()) })
				for range 4 {
					done := start(func() error { return other.Wait(context.Background()) })
					until(t, "the waiter queues", func() bool { return sema.Queued(other) == 1 })
					check(t, other.Post())
					check(t, receive(t, done))
				}
				last := start(func() error { return other.Wait(context.Background()) })
				until(t, "the waiter queues", func() bool { return sema.Queued(other) == 1 })
				check(t, other.PostN(2))
				resume()
				check(t, receive(t, paused))
				check(t, receive(t, last))
				if other.TryWait() {
					t.Fatal("a token came from nowhere")
				}
			})
		}
	}
}

// Worth running with -gcflags=all='-N -l' too, which keeps every nil check.
func TestWaiterUnmapsWhileThePosterIsPaused(t *testing.T) {
	backend := must(wake.New(wake.Config{}))
	defer backend.Close()
	through := func(batch *sema.Batch) func(*sema.Semaphore) error {
		return func(s *sema.Semaphore) error {
			defer batch.Flush()
			return batch.PostN(s, 1)
		}
	}
	posts := map[string]func(*sema.Semaphore) error{
		"direct":  (*sema.Semaphore).Post,
		"batch":   through(new(sema.Batch)),
		"backend": through(sema.NewBatch(backend)),
	}
	for name, post := range posts {
		t.Run(name, func(t *testing.T) {
			mem := must(unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS))
			s := must(sema.SemaphoreAt(mem))
			waited, resumeWaiter := startPaused(t, "semaphore.scout.armed", func() error { return s.Wait(context.Background()) })
			posted, resumePoster := startPaused(t, "semaphore.post.published", func() error { return post(s) })
			resumeWaiter()
			check(t, receive(t, waited))
			check(t, unix.Munmap(mem))
			resumePoster()
			check(t, receive(t, posted))
		})
	}
}

func TestSegmentClosesWhileThePosterIsPaused(t *testing.T) {
	for _, m := range manners {
		t.Run(m.name, func(t *testing.T) {
			w := slotWay(t, otherProcess, m)
			waited := w.sleeping(context.Background(), t)
			posted, resume := startPaused(t, "slot.post.published", w.post)
			check(t, receive(t, start(w.close)))
			if err := receive(t, waited); err != nil {
				wantErr(t, err, sema.ErrClosed)
			}
			resume()
			check(t, receive(t, posted))
		})
	}
}

// Every path to the kernel passes a pause point.
func TestNoSystemCallUnlessSomeoneSleeps(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		for _, w := range []way{semaphoreWay(t, p), slotWay(t, p, manners[1])} {
			done := w.sleeping(context.Background(), t) // an earlier sleeper must leave no trace
			check(t, w.post())
			check(t, receive(t, done))
			remove := pause.Hook(func(point string) { t.Errorf("reached %s", point) })
			postErr, waitErr := w.post(), w.wait(t.Context())
			remove()
			check(t, postErr)
			check(t, waitErr)
		}
	})
}

func TestFreeSlotThatMovesBehindTheSearchIsFound(t *testing.T) {
	set, _, _ := ordinary.sets(t, 2)
	first, second := must(set.Acquire(sema.Auto)), must(set.Acquire(sema.Auto))
	check(t, second.Release())
	done, resume := startPaused(t, "slot.claim.passed", func() error {
		_, err := set.Acquire(sema.Auto)
		return err
	})
	must(set.Acquire(sema.Auto))
	check(t, first.Release())
	resume()
	check(t, receive(t, done))
}
