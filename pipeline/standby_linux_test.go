package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestCancellingLeadersUnderLoadFailsNoCall(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, client view) {
		c := connect(t, w.At(1), 0)
		var done atomic.Bool
		var callers []<-chan error
		for party := range 12 {
			c := client(c)
			callers = append(callers, settest.Go(func() (err error) {
				for n := 0; err == nil && !done.Load(); n++ {
					err = <-call(t.Context(), c, fmt.Sprint(party, n), fmt.Sprint(party, n))
				}
				return err
			}))
		}
		settest.Together(t, 2, func(party int) error {
			for range 100 {
				ctx, cancel := context.WithCancel(t.Context())
				err := w.At(2*party).Lead(ctx, func(l *pipeline.Leader) error {
					return l.Serve(ctx, func(batch pipeline.Batch) error { cancel(); return echo(batch) })
				})
				if cancel(); !errors.Is(err, context.Canceled) {
					return err
				}
			}
			return nil
		})
		done.Store(true)
		serve(t, w.At(0), echo)
		for _, result := range callers {
			settest.Expect(t, result)
		}
	})
}

func TestLeaderCanServeBesideItsOwnOpenBatchButNotTakeWithin(t *testing.T) {
	p := pipeline.New(small)
	c, l := connect(t, p, 0), lead(t, p)
	submit(t, c, 0, "open")
	held := l.take("open")
	submit(t, c, 1, "served")
	ctx, cancel := context.WithCancel(t.Context())
	err := l.Serve(ctx, func(batch pipeline.Batch) error {
		defer cancel()
		if _, err := l.Take(ctx); !errors.Is(err, sema.ErrBusy) || !errors.Is(l.Serve(ctx, echo), sema.ErrBusy) {
			t.Error("within Serve:", err)
		}
		return errors.Join(echo(batch), held.Release(echo(held)))
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	submit(t, c, 2, "taken")
	l.echo("taken")
	for i, done := range reap(t, c, 3) {
		if want := []string{"open", "served", "taken"}[i]; string(done.Reply) != want {
			t.Errorf("completion %d is %+v", i, done)
		}
	}
}
