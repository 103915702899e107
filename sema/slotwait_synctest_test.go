package sema_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/sema"
)

// A bubble's clock moves only if no waiter is in a futex.
func TestWaitForASlotWorksInSuccessiveSynctestBubbles(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			set, err := sema.NewSet(sema.SetConfig{Slots: 1})
			if err != nil {
				t.Fatal(err)
			}
			defer set.Close()
			slot, err := set.Acquire(sema.Auto)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(time.Hour, func() { _ = slot.Release() })
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if _, err := set.AcquireContext(ctx, sema.Auto); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("a minute's wait gave %v", err)
			}
			if _, err := set.AcquireContext(t.Context(), sema.Auto); err != nil {
				t.Fatal(err)
			}
		})
	}
}
