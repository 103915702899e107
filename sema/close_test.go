//go:build linux

package sema_test

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func eachClosableWay(t *testing.T, test func(*testing.T, way)) {
	eachWay(t, func(t *testing.T, w way) {
		if w.close == nil {
			t.Skip("a semaphore in ordinary memory is never closed")
		}
		test(t, w)
	})
}

func TestCloseEndsWaitsAndRefusesLaterOnes(t *testing.T) {
	eachClosableWay(t, func(t *testing.T, w way) {
		done := w.sleeping(context.Background(), t)
		check(t, receive(t, start(w.close)))
		wantErr(t, receive(t, done), sema.ErrClosed)
		check(t, w.close())
		wantErr(t, w.wait(t.Context()), sema.ErrClosed)
		if w.tryWait() {
			t.Fatal("took a token after Close")
		}
	})
}

func TestCloseDuringWaitsAndFlushes(t *testing.T) {
	eachClosableWay(t, func(t *testing.T, w way) {
		busy, taken := make(chan struct{}), make(chan struct{}, 1)
		waiter := start(func() error {
			defer close(taken)
			for i := 0; ; i++ {
				if i == 50 {
					close(busy)
				}
				taken <- struct{}{}
				if err := w.wait(context.Background()); err != nil {
					return err
				}
			}
		})
		poster := start(func() (err error) {
			var batch sema.Batch
			for range taken {
				if e := w.postInto(&batch); !errors.Is(e, sema.ErrClosed) && !errors.Is(e, sema.ErrStale) {
					err = errors.Join(err, e)
				}
				batch.Flush()
			}
			return err
		})
		receive(t, busy)
		check(t, receive(t, start(w.close)))
		wantErr(t, receive(t, waiter), sema.ErrClosed)
		check(t, receive(t, poster))
	})
}

func TestWakeOwedByAClosedAttachmentIsPaid(t *testing.T) {
	seg := segmentFor(t, 1)
	set, leaver := openSet(seg, 1), peertest.Attach(t, seg)
	slot := must(set.Acquire(sema.Goroutine))
	done := start(func() error { return slot.Wait(t.Context()) })
	awaitSleepers(t, set, 1)
	var batch sema.Batch
	check(t, batch.PostSlot(openSet(leaver, 1), slot.ID()))
	check(t, leaver.Close())
	batch.Flush()
	check(t, receive(t, done))
}

// What is opened while the segment closes would never be told of the close.
func TestOpenDuringCloseIsRefused(t *testing.T) {
	seg := segmentFor(t, 1)
	for range scaled(300) {
		closing := peertest.Attach(t, seg)
		closed := start(closing.Close)
		s, semaphoreErr := sema.OpenSemaphore(closing, "semaphore")
		set, setErr := sema.OpenSet(closing, "set", sema.SetConfig{Slots: 1})
		check(t, receive(t, closed))
		if semaphoreErr == nil {
			semaphoreErr = s.Post()
		}
		if setErr == nil {
			_, setErr = set.Acquire(sema.Auto)
		}
		wantErr(t, semaphoreErr, sema.ErrClosed)
		wantErr(t, setErr, sema.ErrClosed)
	}
}

func TestOpenAndCloseManyTimesLeaksNothing(t *testing.T) {
	testenv.Slow(t)
	seg := segmentFor(t, 1)
	file := must(seg.File())
	defer file.Close()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := peertest.Descriptors(t)
	for range scaled(10_000) {
		again := must(shm.Inherit(file))
		openSemaphore(again)
		must(must(openSet(again, 1).Acquire(sema.Thread)).Prepare()).Ready() // starts the doorbell's goroutine
		check(t, again.Close())
	}
	if after := peertest.Descriptors(t); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}
