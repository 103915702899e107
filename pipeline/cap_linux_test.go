package pipeline_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestBatchKeepsWithinItsCapsButAlwaysHasOneRequest(t *testing.T) {
	cfg := small
	cfg.MaxInFlight, cfg.MaxBatch, cfg.MaxBatchBytes = 16, 3, 10
	long := strings.Repeat("x", 11)
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		c := retrying(t, w.At(1))
		ctx, cancel := context.WithCancel(t.Context())
		withdrawn := enter(ctx, t, w.At(1), c, long)
		cancel()
		settest.Expect(t, withdrawn, context.Canceled)
		batches := [][]string{{"a", "b", "c"}, {"d"}, {long}, {"12345", "67890"}}
		for _, request := range slices.Concat(batches...) {
			submit(t, c, 0, request)
		}
		l := lead(t, w.At(0))
		for _, batch := range batches {
			l.take(batch...)
		}
		l.quit()
		submit(t, c, 0, "e") // it would fit beside d
		l = lead(t, w.At(2))
		for _, batch := range append(batches, []string{"e"}) {
			l.echo(batch...)
		}
		for _, done := range reap(t, c, 8) {
			settest.Check(t, done.Err)
		}
		if n := figures(w.At(0)).CappedBatches; n != 7 {
			t.Error(n, "batches were counted as capped")
		}
	})
}

func TestClientThatCanFillEveryBatchStarvesNoOther(t *testing.T) {
	cfg := small
	cfg.MaxBatch = 1
	p := pipeline.New(cfg)
	heavy, light, l := connect(t, p, 0), connect(t, p, 0), lead(t, p)
	for range cfg.MaxInFlight {
		submit(t, heavy, 0, "heavy")
	}
	l.take("heavy")
	submit(t, light, 0, "light")
	var next []string
	for range 2 {
		batch, err := l.Take(t.Context())
		settest.Check(t, err)
		next = append(next, requests(batch)...)
	}
	if !slices.Contains(next, "light") {
		t.Error("the next batches were", next)
	}
}

func TestBacklogOfALeaderlessSpellComesInBatchesOfBoundedSize(t *testing.T) {
	p := pipeline.New(pipeline.Config{})
	for range 3 {
		_, err := connect(t, p, 0).SubmitAll(t.Context(), make([]pipeline.Request, 3000))
		settest.Check(t, err)
	}
	l := lead(t, p)
	for _, want := range []int{4096, 4096, 808} {
		batch, err := l.Take(t.Context())
		if settest.Check(t, err); batch.Len() != want {
			t.Errorf("a batch of %d, want %d", batch.Len(), want)
		}
	}
}
