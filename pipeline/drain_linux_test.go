package pipeline_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

// drain returns once the drain has begun.
func drain(ctx context.Context, t *testing.T, p *pipeline.Pipeline) <-chan error {
	t.Helper()
	drained := settest.Go(func() error { return p.Drain(ctx) })
	until(t, "the drain", func() bool { return figures(p).Draining })
	return drained
}

func wantRefused(t *testing.T, c *pipeline.Client, cause error) {
	t.Helper()
	_, called := c.Call(t.Context(), nil, nil)
	n, all := c.SubmitAll(t.Context(), make([]pipeline.Request, 2))
	for _, err := range []error{called, all, c.Submit(t.Context(), 0, nil), c.TrySubmit(0, nil)} {
		if !neverRan(err, cause) || n != 0 {
			t.Fatalf("%d went in, and the error is %v, want %v", n, err, cause)
		}
	}
}

func stillWaits(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		t.Fatal("it has returned", err)
	default:
	}
}

func TestDrainRefusesNewRequestsAndWaitsForTheRest(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, client view) {
		c, l := retrying(t, w.At(1)), lead(t, w.At(0))
		taken := enter(t.Context(), t, w.At(1), client(c), "taken")
		l.take("taken")
		waiting := enter(t.Context(), t, w.At(1), client(c), "waiting")
		standby := standBy(t, w.At(2))
		until(t, "the standby", func() bool { return figures(w.At(0)).Standbys == 1 })
		drained := drain(t.Context(), t, w.At(2))
		wantRefused(t, client(c), pipeline.ErrDraining)
		l.quit()
		l = settest.Receive(t, standby)
		batch := l.take("taken", "waiting")
		stillWaits(t, drained)
		settest.Check(t, batch.Release(echo(batch)))
		for _, result := range []<-chan error{drained, taken, waiting} {
			settest.Expect(t, result)
		}
		wantRefused(t, connect(t, w.At(0), 0), pipeline.ErrDraining)
		if n := figures(w.At(0)).Refusals; n != 8 {
			t.Error(n, "refusals were counted")
		}

		l.quit()
		l = lead(t, w.At(0))
		submit(t, c, 0, "again")
		l.echo("again")
	})
}

func TestDrainWithNoLeaderEndsWhenTheLastCallerGivesUp(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		ctx, cancel := context.WithCancel(t.Context())
		enter(ctx, t, w.At(1), connect(t, w.At(1), 0), "cancelled")
		closing := connect(t, w.At(2), 0)
		submit(t, closing, 0, "closed")
		drained := drain(t.Context(), t, w.At(0))
		closing.Close()
		stillWaits(t, drained)
		cancel()
		settest.Expect(t, drained)
	})
}

func TestDrainWaitsForAWithdrawnRequestThatIsRunning(t *testing.T) {
	p := pipeline.New(small)
	c, l := connect(t, p, 0), lead(t, p)
	calling, giveUp := context.WithCancel(t.Context())
	called := call(calling, c, "a", "")
	batch := l.take("a")
	for _, leave := range []func(){func() { giveUp(); settest.Expect(t, called, context.Canceled) }, func() { c.Close() }} {
		leave()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if err := p.Drain(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	}
	wantRefused(t, connect(t, p, 0), pipeline.ErrDraining)
	settest.Check(t, batch.Release(nil))
	settest.Check(t, p.Drain(t.Context()))
}

func TestLeaderThatStartsForAWaitingDrainDoesNotEndIt(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c := connect(t, w.At(1), 0)
		submit(t, c, 0, "a")
		drained := drain(t.Context(), t, w.At(2))
		settest.AwaitAsleep(t, w.Set(2), 1)
		l := lead(t, w.At(0))
		wantRefused(t, c, pipeline.ErrDraining)
		l.echo("a")
		settest.Expect(t, drained)
		wantRefused(t, c, pipeline.ErrDraining)
	})
}

func TestDrainUnderAnEndedContextChangesNothing(t *testing.T) {
	p := pipeline.New(small)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Drain(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	submit(t, connect(t, p, 0), 0, "a")
}

func TestNothingRunsAfterADrainUnderLoad(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c := connect(t, w.At(1), 0)
		for range 50 {
			var ran, answered, atDrain atomic.Int64
			ctx, stop := context.WithCancel(t.Context())
			served := settest.Go(func() error {
				return w.At(0).Serve(ctx, func(batch pipeline.Batch) error { ran.Add(int64(batch.Len())); return nil })
			})
			until(t, "the leader", c.HasLeader)
			settest.Together(t, 12, func(party int) error { // more than there is room for
				for calls := 0; party != 0 || calls < 20; calls++ {
					if _, err := c.Call(ctx, nil, nil); neverRan(err, pipeline.ErrDraining) {
						return nil
					} else if answered.Add(1); err != nil {
						return err
					}
				}
				defer func() { atDrain.Store(ran.Load()) }()
				return w.At(2).Drain(ctx)
			})
			stop()
			settest.Expect(t, served, context.Canceled)
			if ran.Load() != atDrain.Load() || ran.Load() != answered.Load() {
				t.Fatalf("%d had run at the drain and %d in all, and %d were answered", atDrain.Load(), ran.Load(), answered.Load())
			}
		}
	})
}

func TestCallerThatWaitsForRoomIsRefusedThoughNoneIsMade(t *testing.T) {
	settest.Each(t, opener(pipeline.Config{MaxClients: 1, MaxInFlight: 1}), func(t *testing.T, w world) {
		c := connect(t, w.At(1), 0)
		ctx, cancel := context.WithCancel(t.Context())
		first := enter(ctx, t, w.At(1), c, "withdrawn")
		cancel()
		settest.Expect(t, first, context.Canceled)
		blocked := enter(t.Context(), t, w.At(1), c, "blocked")
		settest.AwaitAsleep(t, w.Set(1), 1)
		settest.Check(t, w.At(0).Drain(t.Context()))
		settest.Expect(t, blocked, pipeline.ErrDraining)
	})
}

func TestDrainDoesNotWaitForARequestThatWasAnsweredOutOfOrder(t *testing.T) {
	p := pipeline.New(small)
	c, l := retrying(t, p), lead(t, p)
	ctx, cancel := context.WithCancel(t.Context())
	held := enter(ctx, t, p, c, "held")
	l.take("held")
	answered := enter(t.Context(), t, p, c, "answered")
	l.echo("answered")
	settest.Expect(t, answered)
	l.quit()
	cancel()
	settest.Expect(t, held, context.Canceled)
	settest.Expect(t, settest.Go(func() error { return p.Drain(t.Context()) }))
}
