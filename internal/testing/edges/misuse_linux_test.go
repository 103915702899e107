package edges

import (
	"context"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestWithASlotOfAnotherSetIsATypedError(t *testing.T) {
	eachSubject(t, func(t *testing.T, open func(*sema.Set) subject) {
		slot := must(newSet(t, 1).Acquire(sema.Auto))
		for _, set := range []*sema.Set{primitive.Private(), newSet(t, 1)} {
			wantError(t, open(set).use(t.Context(), slot), sema.ErrForeignSlot)
		}
	})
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
