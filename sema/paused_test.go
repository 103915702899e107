//go:build linux && pausepoints

package sema_test

import (
	"context"
	"os"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/wake"
)

// startPaused runs f, and returns once someone is held at point.
func startPaused(t *testing.T, point string, f func() error) (done <-chan error, resume func()) {
	t.Helper()
	var taken atomic.Bool
	reached, resumed := make(chan struct{}), make(chan struct{})
	t.Cleanup(hook.OnPoint(func(at string) {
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
	for _, step := range []string{"doorbell.dispatcher.taken", "doorbell.dispatcher.idle", "doorbell.dispatcher.armed", "futex.wait.entered"} {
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

func TestCloseBetweenCheckAndSleepEndsTheWait(t *testing.T) {
	eachStep(t, func(t *testing.T, w way, step string) {
		if w.close == nil {
			t.Skip("a semaphore in ordinary memory is never closed")
		}
		done, resume := startPaused(t, step, func() error { return w.wait(context.Background()) })
		closed := start(w.close)
		until(t, "the close begins", w.closed)
		resume()
		wantErr(t, receive(t, done), sema.ErrClosed)
		check(t, receive(t, closed))
	})
}

func TestTokensTakenAndReturnedAroundAPausedWaiter(t *testing.T) {
	for name, wakesSoFar := range map[string]uint64{"new": 0, "about_to_wrap": 1<<32 - 4} {
		for _, step := range []string{"semaphore.wait.empty", "waitq.listen.entered", "futex.wait.entered"} {
			t.Run(name+"/"+step, func(t *testing.T) {
				seg := peertest.Segment(t, sema.SemaphoreSize)
				table.Overlay[atomic.Uint64](must(seg.Region("semaphore", sema.SemaphoreSize))).Store(wakesSoFar)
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

func TestNewcomerDoesNotHideAWakeThatALeaverOwed(t *testing.T) {
	seg := peertest.Segment(t, sema.SemaphoreSize)
	sleeper, newcomer, leaving := openSemaphore(seg), openSemaphore(peertest.Attach(t, seg)), peertest.Attach(t, seg)
	slept := start(func() error { return sleeper.Wait(context.Background()) })
	until(t, "the sleeper is in the kernel", inFutexWait)
	came, resume := startPaused(t, "semaphore.serve.empty", func() error { return newcomer.Wait(context.Background()) })
	var neverFlushed sema.Batch
	check(t, neverFlushed.PostN(openSemaphore(leaving), 2))
	resume()
	check(t, receive(t, came))
	check(t, leaving.Close())
	check(t, receive(t, slept))
}

// inFutexWait reports whether a goroutine is in the system call of an eventcount's Wait.
func inFutexWait() bool {
	stacks := make([]byte, 1<<20)
	return regexp.MustCompile(`\[syscall.*\n(.+\n)*.*Eventcount\)\.Wait`).Match(stacks[:runtime.Stack(stacks, true)])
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
			waited, resumeWaiter := startPaused(t, "waitq.listen.entered", func() error { return s.Wait(context.Background()) })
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
			remove := hook.OnPoint(func(point string) { t.Errorf("reached %s", point) })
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
	done, resume := startPaused(t, "slot.claim.found", func() error {
		_, err := set.Acquire(sema.Auto)
		return err
	})
	must(set.Acquire(sema.Auto))
	check(t, first.Release())
	resume()
	check(t, receive(t, done))
}

func TestCompletedPostWakesThoughAnEarlierPosterIsStopped(t *testing.T) {
	eachOpener(t, func(t *testing.T, open func(testing.TB) way) {
		for _, through := range []string{"Post", "Batch"} {
			t.Run(through, func(t *testing.T) {
				w := open(t)
				done := w.sleepingInEarnest(t)
				stopped, resume := startPaused(t, w.published, w.post)
				if batch := new(sema.Batch); through == "Batch" {
					check(t, w.postInto(batch))
					batch.Flush()
				} else {
					check(t, w.post())
				}
				check(t, receive(t, done))
				resume()
				check(t, receive(t, stopped))
			})
		}
	})
}

func TestCompletedPostWakesThoughAnEarlierBatchIsNotFlushed(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		done := w.sleepingInEarnest(t)
		check(t, w.postInto(new(sema.Batch)))
		check(t, w.post())
		check(t, receive(t, done))
	})
}

// sleepingInEarnest starts a wait, and returns once it is past its last check.
func (w way) sleepingInEarnest(t *testing.T) <-chan error {
	done, resume := startPaused(t, w.steps[len(w.steps)-1], func() error { return w.wait(context.Background()) })
	resume()
	until(t, "the waiter sleeps", w.asleep)
	return done
}

// The steps are the cells and the words of the bitmap that a search tries.
func TestFindingASlotOrNoneDoesNotWalkTheSet(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		const slots, borrowers = 20_000, 8000
		set, _, _ := p.sets(t, slots)
		registry := must(cond.Open(set, "registry"))
		var steps atomic.Int64
		defer hook.OnPoint(func(point string) {
			if point == "slot.claim.found" || point == "marks.next.passed" {
				steps.Add(1)
			}
		})()
		atMost := func(what string, limit int64) {
			t.Helper()
			if got := steps.Swap(0); got > limit {
				t.Errorf("%s took %d steps; the limit is %d", what, got, limit)
			}
		}

		var owned []*sema.Slot
		for range slots / 2 {
			owned = append(owned, must(set.Acquire(sema.Auto)))
		}
		for range 4 {
			var tickets []cond.Ticket
			for range borrowers {
				tickets = append(tickets, must(registry.Prepare()))
			}
			for _, ticket := range tickets {
				ticket.Cancel()
			}
			runtime.GC()
			runtime.GC() // the second makes the set forget where its borrowers were
			atMost("a round of borrowing", 3*borrowers)
		}

		for range slots / 2 {
			owned = append(owned, must(set.Acquire(sema.Auto)))
		}
		atMost("filling the set", 3*slots/2)
		for i := range 100 {
			_, err := registry.Prepare()
			wantErr(t, err, sema.ErrNoSlots)
			check(t, owned[i*197].Release())
			must(set.Acquire(sema.Auto))
		}
		atMost("finding none, then the only one, 100 times", slots/64+400)
	})
}

// wakeCounter stands in for futex(2), where nobody is to sleep.
type wakeCounter struct{ wakes atomic.Int32 }

func (*wakeCounter) Wait(*atomic.Uint32, uint32) {}

func (c *wakeCounter) Wake(*atomic.Uint32, int) int { c.wakes.Add(1); return 0 }

func TestPostThatAPollFindsMakesNoSystemCall(t *testing.T) {
	sem := must(sema.SemaphoreAt(make([]byte, 64)))
	var kernel wakeCounter
	defer hook.Simulate(&kernel)()
	defer hook.OnPoint(func(point string) {
		if point == "waitq.poll.begun" {
			check(t, sem.Post())
		}
	})()
	check(t, sem.Wait(t.Context()))
	if hits := observe.Read(sem).Waits.PollHits; hits != 1 || kernel.wakes.Load() != 0 {
		t.Errorf("%d hits, and %d futex wakes", hits, kernel.wakes.Load())
	}
}
