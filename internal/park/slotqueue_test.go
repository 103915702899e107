package park

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/internal/errs"
)

// A segment interrupts all its sets before it closes any, since a call on one may be
// waiting for a slot of another.
func TestInterruptEndsAWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := must(NewFixed(1, nil))
		defer set.Close()
		must(set.Acquire(Auto))
		go func() { synctest.Wait(); set.Interrupt() }()
		if _, err := set.AcquireContext(context.Background(), Auto); !errors.Is(err, errs.ErrClosed) {
			t.Fatal(err)
		}
	})
}

func TestDamagedSlotWaitNeitherFaultsNorOutlastsAContext(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random, set := rand.New(rand.NewPCG(seed, 0)), must(NewFixed(1, nil))
			defer set.Close()
			held, v := must(set.Acquire(Auto)), set.slotQueue.backing.slotWait
			ctx, cancel := context.WithCancel(context.Background())
			done := make(chan error)
			go func() { _, err := set.AcquireContext(ctx, Auto); done <- err }()
			for range patience { // until it asks for a handoff
				synctest.Wait()
				set.slotQueue.backing.wakeSlotWaiters()
			}
			synctest.Wait()
			v.freed.Futex().Store(random.Uint32())
			v.handoff.Store(v.handoff.Load() ^ random.Uint64()>>random.IntN(64))
			if err := held.Release(); err != nil {
				t.Error(err)
			}
			synctest.Wait()
			cancel()
			if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
				t.Errorf("seed %d: %v", seed, err)
			}
		})
	}
}
