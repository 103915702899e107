package syncrep

import (
	"cmp"
	"context"
	"errors"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/sema"
)

// locked runs f under the lock, unless the queues are closed, and then pays its wakes.
// It does without a slot if it can, since waiters that only f would release may have them all.
func (q *queues) locked(ctx context.Context, h park.Handle, f func() (park.Wakes, error)) (err error) {
	if err := cmp.Or(h.Refusal(), q.checkOpen()); err != nil {
		return err
	}
	run := func() error {
		var wakes park.Wakes
		err := q.checkOpen()
		if err == nil {
			wakes, err = f()
		}
		q.unlockWith(&wakes)
		return err
	}
	try := func() (taken bool) {
		q.host.BeginStep()
		defer q.host.EndStep()
		if taken = q.lock.TryLockSoon(senderClass); taken {
			err = run()
		}
		return taken
	}
	sleep := func(call park.Call) error {
		if err := q.lock.Lock(ctx, call, senderClass); err != nil {
			return err
		}
		return run()
	}
	if !try() {
		err = h.Call(park.NoWait, sleep)
		if errors.Is(err, sema.ErrNoSlots) && !q.lock.YieldUntil(ctx, try) {
			err = h.Call(ctx, sleep)
		}
	}
	if q.host.Closed() {
		return ErrClosed
	}
	if q.state.closure.Load() == broken {
		return errDamaged
	}
	return err
}
