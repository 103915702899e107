package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestEachRequestThatDoesNotSucceedIsCountedOnce(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		p := w.At(1)
		c, l := connect(t, p, 0), lead(t, w.At(0))
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := enter(ctx, t, p, c, "cancelled")
		submit(t, c, 0, "failed")
		batch := l.take("cancelled", "failed")
		cancel()
		settest.Expect(t, cancelled, context.Canceled)
		time.Sleep(time.Millisecond) // for the batch's duration
		settest.Check(t, batch.Release(errors.New("no space")))
		reap(t, c, 1)
		submit(t, c, 0, "orphaned")
		l.take("orphaned")
		l.quit()
		reap(t, c, 1)

		f := observe.Read(w.At(2))
		if got := f.Pipeline; got.Requests != 3 || got.Cancellations != 1 || got.Timeouts != 0 || got.Unreaped != 0 ||
			got.BatchNanos.Count() != 1 || got.BatchNanos.Sum < 1e6 {
			t.Errorf("%+v", got)
		}
		if got := f.Failures; got.Items != 2 || got.Batches != 1 || got.Recent.Text != "no space" {
			t.Errorf("%+v, %+v", got, got.Recent)
		}
	})
}

func TestRequestsOwnErrorsAreNoOutageUntilTenComeInARow(t *testing.T) {
	p := pipeline.New(small)
	c := connect(t, p, 0)
	serve(t, p, func(batch pipeline.Batch) error {
		if len(batch.Request(0)) == 0 {
			batch.Fail(0, errors.New("not found"))
		}
		return nil
	})
	for i, kind := range "fffffffff.fffffffff.ffffffffff" {
		if recent := observe.Read(p).Failures.Recent; recent != nil {
			t.Fatalf("before request %d: %+v", i, recent)
		}
		_, _ = c.Call(t.Context(), map[rune][]byte{'.': {0}}[kind], nil) // the count shows what it returned
	}
	until(t, "the outage", func() bool { return observe.Read(p).Failures.Recent != nil })
	if got := observe.Read(p).Failures; got.Items != 28 || got.Batches != 0 || got.Recent.Text != "not found" {
		t.Errorf("%+v, %+v", got, got.Recent)
	}
}
