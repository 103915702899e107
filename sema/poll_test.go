//go:build linux

package sema_test

import (
	"context"
	"errors"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
)

func eachPollSetting(t *testing.T, test func(t *testing.T, polls uint64)) {
	for setting, polls := range map[string]uint64{"": 1, "off": 0} {
		t.Run("setting="+setting, func(t *testing.T) {
			t.Setenv("WAKEUP_BUSY_POLL", setting)
			test(t, polls)
		})
	}
}

func TestSharedSemaphorePollsBeforeItSleeps(t *testing.T) {
	eachPollSetting(t, func(t *testing.T, polls uint64) {
		sem := openSemaphore(segmentFor(t, 1))
		ctx, cancel := context.WithCancel(t.Context())
		var waits []<-chan error
		for n := range 3 {
			waits = append(waits, start(func() error { return sem.Wait(ctx) }))
			until(t, "a waiter", func() bool { return asleep(sem) > n })
		}
		until(t, "the poll to run out", func() bool { return observe.Read(sem).Waits.PollMisses >= polls })
		if w := observe.Read(sem).Waits; w.PollHits != 0 || polls == 0 && w.PollMisses != 0 {
			t.Errorf("%d hits and %d misses", w.PollHits, w.PollMisses)
		}
		cancel()
		for _, wait := range waits {
			wantErr(t, receive(t, wait), context.Canceled)
		}
	})
}

func TestOnlyTheFirstInLineForPermitsPolls(t *testing.T) {
	eachPollSetting(t, func(t *testing.T, polls uint64) {
		const slots = 4
		set := openSet(peertest.Segment(t, sema.SetSize(slots)+sema.WeightedSize(slots)), slots)
		permits := must(sema.OpenWeighted(set, "permits", 1))
		check(t, permits.Acquire(t.Context(), 1))
		var waits []<-chan error
		for n := range 3 {
			waits = append(waits, start(func() error { return permits.Acquire(t.Context(), 1) }))
			awaitSleepers(t, set, n+1)
		}
		if w := observe.Read(set).Waits; w.PollHits != 0 || w.PollMisses != polls {
			t.Errorf("%d hits and %d misses", w.PollHits, w.PollMisses)
		}
		for _, wait := range waits {
			permits.Release(1)
			check(t, receive(t, wait))
		}
	})
}

// BenchmarkSharedSemaphoreRoundTrip shows what polling gains, beside a run with WAKEUP_BUSY_POLL=off.
func BenchmarkSharedSemaphoreRoundTrip(b *testing.B) {
	seg := segmentFor(b, 1)
	there, back := must(sema.OpenSemaphore(seg, "there")), must(sema.OpenSemaphore(seg, "back"))
	go func() {
		for there.Wait(b.Context()) == nil && back.Post() == nil {
			continue
		}
	}()
	for b.Loop() {
		if err := errors.Join(there.Post(), back.Wait(b.Context())); err != nil {
			b.Fatal(err)
		}
	}
}
