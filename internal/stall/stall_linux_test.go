package stall_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/stall"
)

func TestFutexWaitLeavesATimerPending(t *testing.T) {
	stall.Disarm()
	if err := futex.Wait(new(atomic.Uint32), 1, futex.Private, time.Time{}); !errors.Is(err, futex.ErrValueChanged) {
		t.Fatal(err)
	}
	if !stall.Disarm() {
		t.Error("no timer was set")
	}
}

// A timer that was set by a bubble's clock would be due in decades.
func TestBubbleLeavesTheTimerAlone(t *testing.T) {
	stall.Disarm()
	synctest.Test(t, func(*testing.T) { stall.Bound() })
	if stall.Disarm() {
		t.Error("the timer was set")
	}
}
