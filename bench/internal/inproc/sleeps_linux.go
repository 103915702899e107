package inproc

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// Sleeps are waits on a slot in a segment. Each post comes late enough that its
// waiter has gone to sleep.
type Sleeps struct {
	Sleep sema.Sleep
	// FreshContexts gives each wait its own context, made beforehand.
	FreshContexts bool
	Waits         int
}

// Run measures the waits and their posts together.
func (s Sleeps) Run(ctx context.Context) (_ Cost, err error) {
	const warmup, bookkeeping = 16, 1 << 20
	seg, err := shm.CreateAnonymous(sema.SetSize(1) + bookkeeping)
	if err != nil {
		return Cost{}, err
	}
	defer func() { err = errors.Join(err, seg.Close()) }()
	set, err := sema.OpenSet(seg, "sleeps", sema.SetConfig{Slots: 1})
	if err != nil {
		return Cost{}, err
	}
	slot, err := set.Acquire(s.Sleep)
	if err != nil {
		return Cost{}, err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	contexts := make([]context.Context, warmup+s.Waits)
	for i := range contexts {
		if contexts[i] = ctx; s.FreshContexts {
			fresh, cancel := context.WithCancel(ctx)
			defer cancel()
			contexts[i] = fresh
		}
	}
	var begun atomic.Int64
	go func(id sema.ID) {
		for posted := int64(0); posted < int64(len(contexts)) && ctx.Err() == nil; posted++ {
			for begun.Load() == posted && ctx.Err() == nil {
				runtime.Gosched()
			}
			wakebench.Sleep(100 * time.Microsecond)
			if err := set.Post(id); err != nil {
				fail(err)
			}
		}
	}(slot.ID())

	var m *meter
	for i, ctx := range contexts {
		if i == warmup {
			m = startMeter()
		}
		begun.Add(1)
		if err := slot.Wait(ctx); err != nil {
			return Cost{}, errors.Join(err, context.Cause(ctx))
		}
	}
	return m.stop(s.Waits), nil
}
