package inproc

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Load keeps a queue full. Each waiter takes the next position and waits for
// it; whenever all have one, the leader advances by Step.
type Load struct {
	Waiters int
	Step    int // at most Waiters
	// FreshContexts gives each wait a context of its own, where otherwise each
	// waiter has one.
	FreshContexts    bool
	Warmup, Duration time.Duration
	// Patience is how long past its window a run may last.
	Patience time.Duration
}

var errStuck = errors.New("lost wake: the run did not finish")

// A loadRun is one run of a Load. Its counters keep to their own cache lines.
type loadRun struct {
	Load
	queue Queue
	full  chan struct{} // signalled by the waiter that fills the queue

	_        [64]byte
	issued   atomic.Uint64
	_        [64]byte
	released atomic.Uint64 // raised before each advance
	stopping atomic.Bool
	_        [64]byte
}

// Run measures q, and closes it. It fails on a wake that is early or lost.
func (l Load) Run(ctx context.Context, q Queue) (Cost, error) {
	defer q.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, l.Warmup+l.Duration+l.Patience, errStuck)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	r := &loadRun{Load: l, queue: q, full: make(chan struct{}, 1)}
	var waiters sync.WaitGroup
	for range l.Waiters {
		waiters.Go(func() {
			if err := r.follow(ctx); err != nil {
				fail(err)
			}
		})
	}
	cost, err := r.lead(ctx)
	if err != nil {
		fail(err)
	}
	waiters.Wait()
	return cost, context.Cause(ctx)
}

func (r *loadRun) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wait, waiters, step := r.queue.Waiter(), uint64(r.Waiters), uint64(r.Step)
	if err := wait(ctx, 0); err != nil { // shows the queue the waiter's own context
		return err
	}
	if r.FreshContexts {
		wait = underFreshContext(wait)
	}
	for !r.stopping.Load() {
		pos := r.issued.Add(1)
		if pos >= waiters && (pos-waiters)%step == 0 {
			select {
			case r.full <- struct{}{}:
			default:
				return errors.New("early wake: the queue filled twice without an advance")
			}
		}
		if err := wait(ctx, pos); err != nil {
			return err
		}
		if released := r.released.Load(); released < pos {
			return fmt.Errorf("early wake: position %d was released at %d", pos, released)
		}
	}
	return nil
}

func underFreshContext(wait WaitFunc) WaitFunc {
	return func(ctx context.Context, pos uint64) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return wait(ctx, pos)
	}
}

func (r *loadRun) lead(ctx context.Context) (Cost, error) {
	if err := r.awaitFull(ctx); err != nil {
		return Cost{}, err
	}
	runtime.GC() // nobody pays for the previous run's garbage
	if _, err := r.releaseFor(ctx, r.Warmup); err != nil {
		return Cost{}, err
	}
	cost, err := r.releaseFor(ctx, r.Duration)
	if err != nil {
		return Cost{}, err
	}
	r.stopping.Store(true)
	return cost, r.queue.Advance(r.released.Add(uint64(r.Waiters)))
}

// releaseFor begins and ends with the queue full.
func (r *loadRun) releaseFor(ctx context.Context, d time.Duration) (Cost, error) {
	m := startMeter()
	for ops := r.Step; ; ops += r.Step {
		if err := r.queue.Advance(r.released.Add(uint64(r.Step))); err != nil {
			return Cost{}, err
		}
		if err := r.awaitFull(ctx); err != nil {
			return Cost{}, err
		}
		if m.elapsed() >= d {
			return m.stop(ops), nil
		}
	}
}

func (r *loadRun) awaitFull(ctx context.Context) error {
	select {
	case <-r.full:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
