//go:build linux

package sema_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/wakeup/wakeup/sema"
)

func TestPostWakesASleeper(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		var batch sema.Batch
		for _, ctx := range []context.Context{context.Background(), t.Context()} {
			done := w.sleeping(ctx, t)
			check(t, w.post())
			check(t, receive(t, done))

			done = w.sleeping(ctx, t)
			check(t, w.postInto(&batch))
			batch.Flush()
			check(t, receive(t, done))
		}
		if w.tryWait() {
			t.Fatal("a token is left over")
		}
	})
}

func TestDeadContextLeavesAFreeToken(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		check(t, w.post())
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		wantErr(t, w.wait(cancelled), context.Canceled)
		for _, deadline := range []time.Time{{}, time.Unix(0, 0), time.Now().Add(-time.Hour), time.Now()} {
			ctx, cancel := context.WithDeadline(t.Context(), deadline)
			wantErr(t, w.wait(ctx), context.DeadlineExceeded)
			cancel()
		}
		if !w.tryWait() || w.tryWait() {
			t.Fatal("the count is no longer 1")
		}
	})
}

func TestHugeDeadlineDoesNotOverflow(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		for _, deadline := range []time.Time{time.Now().Add(math.MaxInt64), time.Unix(1<<60, 0)} {
			ctx, cancel := context.WithDeadline(t.Context(), deadline)
			done := w.sleeping(ctx, t)
			check(t, w.post())
			check(t, receive(t, done))
			cancel()
		}
	})
}

func TestDeadlineRacingAPostConservesTokens(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		random := rand.New(rand.NewPCG(1, 2))
		for range scaled(100) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(200))*time.Microsecond)
			posted := make(chan error, 1)
			time.AfterFunc(time.Duration(random.IntN(200))*time.Microsecond, func() { posted <- w.post() })
			err := receive(t, start(func() error { return w.wait(ctx) }))
			cancel()
			check(t, receive(t, posted))
			if err != nil {
				wantErr(t, err, context.DeadlineExceeded)
			}
			if left := w.tryWait(); left != (err != nil) {
				t.Fatalf("the wait returned %v, and a token was left: %v", err, left)
			}
		}
		const timeout = 2 * time.Millisecond
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		wantErr(t, w.wait(ctx), context.DeadlineExceeded)
		if waited := time.Since(began); waited < timeout {
			t.Fatalf("the next wait blocked for only %v", waited)
		}
	})
}

func TestPostRacingTheFirstWaitersCancelServesExactlyOne(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		s, poster, _ := p.semaphores(t)
		queue := func(ctx context.Context, position int) <-chan error {
			done := start(func() error { return s.Wait(ctx) })
			until(t, "the waiter queues", func() bool { return sema.Queued(s) == position })
			return done
		}
		for round := range scaled(100) {
			ctx1, cancel1 := context.WithCancel(t.Context())
			ctx2, cancel2 := context.WithCancel(t.Context())
			first, second := queue(ctx1, 1), queue(ctx2, 2)
			go cancel1()
			if round%2 == 0 {
				runtime.Gosched()
			}
			check(t, poster.Post())
			if err := receive(t, first); errors.Is(err, context.Canceled) {
				check(t, receive(t, second))
			} else {
				check(t, err)
				cancel2()
				wantErr(t, receive(t, second), context.Canceled)
			}
			cancel2()
			if s.TryWait() {
				t.Fatal("one post made two tokens")
			}
		}
	})
}

// Under the race detector, the plain accesses below are the assertion.
func TestPostHappensBeforeTheWaitReturns(t *testing.T) {
	eachOpener(t, func(t *testing.T, open func(testing.TB) way) {
		there, back := open(t), open(t)
		value := new(int)
		const rounds = 300
		echo := start(func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				err = there.wait(t.Context())
				*value++
				err = errors.Join(err, back.post())
			}
			return err
		})
		check(t, receive(t, start(func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				*value++
				err = errors.Join(there.post(), back.wait(t.Context()))
			}
			return err
		})))
		check(t, receive(t, echo))
		if *value != 2*rounds {
			t.Fatalf("counted to %d, want %d", *value, 2*rounds)
		}
	})
}

func TestSemaphoreServesInOrderOfArrival(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		s, poster, _ := p.semaphores(t)
		var waits []<-chan error
		for i := range 10 {
			waits = append(waits, start(func() error { return s.Wait(t.Context()) }))
			until(t, "the waiter queues", func() bool { return sema.Queued(s) == i+1 })
		}
		for _, done := range waits {
			check(t, poster.Post())
			check(t, receive(t, done))
		}
	})
}

func TestSemaphoreAsALockNeverStrandsItsToken(t *testing.T) {
	eachPlace(t, func(t *testing.T, p place) {
		a, b, _ := p.semaphores(t)
		check(t, a.Post())
		rounds, count := scaled(2000), 0
		var workers []<-chan error
		for _, s := range []*sema.Semaphore{a, b, a, b, a, b} {
			workers = append(workers, start(func() error {
				for range rounds {
					if err := s.Wait(t.Context()); err != nil {
						return err
					}
					seen := count
					if seen%16 == 0 {
						runtime.Gosched()
					}
					count = seen + 1
					if err := s.Post(); err != nil {
						return err
					}
				}
				return nil
			}))
		}
		for _, done := range workers {
			check(t, receive(t, done))
		}
		if want := rounds * len(workers); count != want {
			t.Fatalf("counted to %d, want %d", count, want)
		}
	})
}
