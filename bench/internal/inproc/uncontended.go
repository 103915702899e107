package inproc

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wakeup/wakeup/sema"
)

// A Pairs takes a token or a lock and gives it back, n times. Each has its own
// loop, since an indirect call would be a large part of the cost.
type Pairs func(ctx context.Context, n int) error

// Run measures p under a cancellable context.
func (p Pairs) Run(ctx context.Context, d time.Duration) (Cost, error) {
	const batch = 10_000
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := startMeter()
	for ops := batch; ; ops += batch {
		if err := p(ctx, batch); err != nil {
			return Cost{}, err
		}
		if m.elapsed() >= d {
			return m.stop(ops), nil
		}
	}
}

// WakeupPairs uses this library's semaphore.
func WakeupPairs() Pairs {
	s := new(sema.Semaphore)
	return func(ctx context.Context, n int) error {
		for range n {
			if err := s.Post(); err != nil {
				return err
			}
			if err := s.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// ChannelPairs uses a buffered channel. It tries a plain receive before the
// much slower select.
func ChannelPairs() Pairs {
	tokens := make(chan struct{}, 1)
	return func(ctx context.Context, n int) error {
		for range n {
			tokens <- struct{}{}
			if err := ctx.Err(); err != nil {
				return err
			}
			select {
			case <-tokens:
				continue
			default:
			}
			select {
			case <-tokens:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
}

// WeightedPairs uses x/sync/semaphore, which starts with its token.
func WeightedPairs() Pairs {
	s := semaphore.NewWeighted(1)
	return func(ctx context.Context, n int) error {
		for range n {
			if err := s.Acquire(ctx, 1); err != nil {
				return err
			}
			s.Release(1)
		}
		return nil
	}
}
