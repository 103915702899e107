package group

import (
	"context"
	"errors"
	"testing"

	"github.com/wakeup/wakeup/sema"
)

func TestLostMarkIsAnErrorNotASpin(t *testing.T) {
	var g *Group[int]
	g = New(Config[int]{
		Enter: func(context.Context, *sema.Slot) error {
			g.view.Core.arrivals.Drain(func(uint32) {})
			return nil
		},
		Run: func([]int) error { return nil },
	})
	if err := g.Submit(t.Context(), 1); !errors.Is(err, ErrBroken) {
		t.Fatalf("got %v, want ErrBroken", err)
	}
}

func TestSerialThatWasNeverIssuedIsNotKeptForEver(t *testing.T) {
	g := New(Config[int]{Run: func([]int) error { return nil }})
	const stray = 9
	g.view.Core.entries.At(stray).status.Store(1<<50 | uint64(queued))
	g.view.Core.arrivals.Add(stray)
	if err := g.Submit(t.Context(), 1); err != nil || g.view.Core.arrivals.Has(stray) {
		t.Fatalf("got %v; the stray is still marked: %v", err, g.view.Core.arrivals.Has(stray))
	}
}
