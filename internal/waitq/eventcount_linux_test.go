package waitq

import (
	"context"
	"testing"
	"time"
)

func TestEpochWrapsWithoutTouchingTheOwnersHalf(t *testing.T) {
	var e Eventcount
	e.CompareAndSwap(0, 6<<32|lowHalf&^flags)
	prepared := e.Prepare()
	begun, needed := e.BeginNotify()
	if e.EndNotify(begun); !needed || e.Load() != 6<<32 {
		t.Errorf("from %x, a notification was needed: %t, and left %x", prepared, needed, e.Load())
	}
}

// An interrupt finds nobody to wake until the listener has begun to sleep.
func TestWaitThatEndsBeforeItListensDoesNotSleep(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	var l Listener
	for Follow(ended, &l.watch, &l, AsThread) != nil {
	}
	cancel()
	collectUntil(t, "the registration fire", func() bool { return !isRegistered(ended.Done()) })
	for ctx, done := range map[context.Context]bool{ended: false, context.Background(): true} {
		var e Eventcount
		l.Prepared = e.Prepare()
		returned := make(chan error, 1)
		go func() { returned <- l.Sleep(ctx, &e, func() bool { return done }) }()
		select {
		case err := <-returned:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(20 * time.Second):
			t.Fatalf("it sleeps, with done %t and the context's error %v", done, ctx.Err())
		}
	}
}
