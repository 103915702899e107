package stall_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/block"
	"github.com/wakeup/wakeup/internal/stall"
)

func TestWatchLeavesATimerPending(t *testing.T) {
	stall.Short.Disarm()
	if err := block.Watch(new(atomic.Uint32), 1, true); err != nil {
		t.Fatal(err)
	}
	if !stall.Short.Disarm() {
		t.Error("no timer was set")
	}
}

// A timer that was set by a bubble's clock would be due in decades.
func TestBubbleLeavesTheTimerAlone(t *testing.T) {
	stall.Short.Disarm()
	synctest.Test(t, func(*testing.T) {
		time.Sleep(100 * 365 * 24 * time.Hour) // past today
		stall.Short.Bound()
	})
	if stall.Short.Disarm() {
		t.Error("the timer was set")
	}
}
