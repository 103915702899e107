//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
)

func (a *actor) holdLock(ctx context.Context) {
	l, m := a.ledger, a.lock
	if !a.selects {
		m = m.With(a.slot)
	}
	if rand.N(2) == 0 {
		if ok(m.RLock(ctx), timeout) {
			a.own.readers.Add(1)
			require(l.writer.Load() == 0, "a reader meets no writer")
			linger()
			a.own.readers.Add(-1)
			m.RUnlock()
		}
	} else if ok(m.Lock(ctx), timeout) {
		require(l.writer.Swap(uint32(a.seg.Self())) == 0, "a writer meets no writer")
		for w := range l.workers {
			require(!a.alive(&l.workers[w]) || l.workers[w].readers.Load() == 0, "a writer meets no reader")
		}
		linger()
		l.writer.Store(0)
		m.Unlock()
	}
}

func (a *actor) holdWeight(ctx context.Context) {
	n, pool := 1+rand.Int64N(weight), a.pool
	if !a.selects {
		pool = pool.With(a.slot)
	}
	if (rand.N(4) != 0 || !pool.TryAcquire(n)) && !ok(pool.Acquire(ctx, n), timeout) {
		return
	}
	// The workers' counts cannot be read at one instant, so each is checked against this hold.
	require(a.own.weighs.Add(n) <= weight, "a process has no more permits than there are")
	for w := range a.ledger.workers {
		if peer := &a.ledger.workers[w]; peer != a.own && n+peer.weighs.Load() > weight {
			require(!a.alive(peer), "two processes have no more permits than there are")
		}
	}
	linger()
	a.own.weighs.Add(-n)
	pool.Release(n)
}

// countWeight is for a soak at rest. Whoever has died, every permit must come back.
func (s *Supervisor) countWeight() error {
	ctx, cancel := context.WithTimeout(context.Background(), hang)
	defer cancel()
	if s.pool.Acquire(ctx, weight) != nil {
		return errors.New("the weighted semaphore has lost permits")
	}
	defer s.pool.Release(weight)
	if s.pool.TryAcquire(1) {
		return errors.New("the weighted semaphore has gained permits")
	}
	return nil
}
