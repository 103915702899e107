package edges

import (
	"context"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func TestWithASlotOfAnotherSetIsATypedError(t *testing.T) {
	eachSubject(t, func(t *testing.T, open func(*sema.Set) subject) {
		slot := must(newSet(t, 1).Acquire(sema.Auto))
		for _, set := range []*sema.Set{primitive.Private(), newSet(t, 1)} {
			wantError(t, open(set).use(t.Context(), slot), sema.ErrForeignSlot)
		}
	})
}

func TestSlotOfAnotherSetIsRefusedThoughTheCallNeedNotWait(t *testing.T) {
	set, foreign := newSet(t, 2), must(newSet(t, 1).Acquire(sema.Auto))
	own := must(set.Acquire(sema.Auto))
	wantError(t, own.Release(), nil)
	for slot, want := range map[*sema.Slot]error{foreign: sema.ErrForeignSlot, own: sema.ErrClosed} {
		m, w := must(lock.Open(set, "", lock.Config{})).With(slot), must(sema.OpenWeighted(set, "", 1)).With(slot)
		q, mark := must(syncrep.OpenQueue(set, "")).With(slot), must(syncrep.OpenWatermark(set, "", syncrep.WatermarkConfig{})).With(slot)
		_, enqueueErr := q.Enqueue(background, 0)
		for _, err := range []error{
			m.Lock(background), m.RLock(background), w.Acquire(background, 1),
			q.Wait(background, 0), enqueueErr, q.Fail(background, nil), mark.Begin(background, 1), mark.Wait(background, 0),
			must(syncrep.OpenPrimary(background, set, "", syncrep.Config{})).With(slot).Wait(background, syncrep.Flush, 1),
			must(cond.Open(set, "")).With(slot).Wait(background, func() bool { return true }),
		} {
			wantError(t, err, want)
		}
		if m.TryLock() || m.TryRLock() || w.TryAcquire(1) {
			t.Error("a try succeeded")
		}
	}
}

func TestCallOnASlotOfAnotherSetIsATypedError(t *testing.T) {
	slot := must(newSet(t, 1).Acquire(sema.Auto))
	for _, set := range []*sema.Set{primitive.Private(), newSet(t, 1)} {
		client := must(must(pipeline.Open(set, "", pipeline.Config{})).Connect(pipeline.ClientConfig{}))
		_, err := client.With(slot).Call(t.Context(), nil, nil)
		wantError(t, err, sema.ErrForeignSlot)
	}
}

func TestSlotKeptFromEnterIsRefused(t *testing.T) {
	eachSubject(t, func(t *testing.T, open func(*sema.Set) subject) {
		set := newSet(t, 1)
		var kept *sema.Slot
		g := must(group.Open(set, "", group.Config[int]{
			Enter: func(_ context.Context, slot *sema.Slot) error { kept = slot; return nil },
			Run:   func([]int) error { return nil },
		}))
		wantError(t, g.Submit(t.Context(), 1), nil)
		wantError(t, open(set).use(t.Context(), kept), sema.ErrClosed)
		wantError(t, kept.Release(), sema.ErrBusy)
	})
}
