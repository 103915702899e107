//go:build pausepoints

package pipeline_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestCancelledStandbyDoesNotTakeOver(t *testing.T) {
	p := pipeline.New(small)
	first := lead(t, p)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var once sync.Once
	t.Cleanup(hook.OnPoint(func(point string) {
		if point == "pipeline.standby.marked" {
			once.Do(func() {
				cancel()
				first.leave <- nil
				if err := <-first.result; err != nil {
					t.Error(err)
				}
			})
		}
	}))
	settest.Expect(t, settest.Go(func() error {
		return p.Lead(ctx, func(*pipeline.Leader) error { return errors.New("it took the lead") })
	}), context.Canceled)
}

func TestFormerLeaderThatIsSlowToRunLosesNoReplyThatIsBeingCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		client := connect(t, p, 0)
		for tag := range uint64(8) {
			submit(t, client, tag, "r")
		}
		var wasHeld atomic.Bool
		held := make(chan struct{})
		defer hook.OnPoint(func(point string) {
			if point == "slot.sleep.checked" && !wasHeld.Swap(true) {
				close(held)
				time.Sleep(2 * time.Second)
			}
		})()
		ctx, cancel := context.WithCancel(t.Context())
		served := settest.Go(func() error {
			return p.Serve(ctx, func(batch pipeline.Batch) error { cancel(); return answerAtLength(batch) })
		})
		<-held
		wantLong(t, reap(t, client, 8))
		settest.Expect(t, served, context.Canceled)
	})
}

func TestLeaderLooksAtNoLaneThatIsIdle(t *testing.T) {
	const once, calls = 100, 50
	cfg := small
	cfg.MaxClients = 4096
	p := pipeline.New(cfg)
	l, busy := lead(t, p), connect(t, p, 0)
	for range once {
		submit(t, connect(t, p, 0), 0, "")
	}
	l.echo(make([]string, once)...)
	var looks atomic.Int32
	defer hook.OnPoint(func(point string) {
		if point == "pipeline.take.next" {
			looks.Add(1)
		}
	})()
	for range 2 { // the first round drops them
		looks.Store(0)
		for range calls {
			submit(t, busy, 0, "a")
			l.echo("a")
			reap(t, busy, 1)
		}
	}
	if looks.Load() != calls {
		t.Errorf("%d looks for %d batches", looks.Load(), calls)
	}
}

func TestLoanCoversAllThatIsCollectedBeforeItsBorrowerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		l, client := lead(t, p), connect(t, p, 0)
		watcher := call(t.Context(), client, "held", "")
		held := l.take("held")
		synctest.Wait()
		proceed := make(chan struct{})
		defer hook.OnPoint(func(point string) {
			if point == "waitq.wait.checked" {
				<-proceed
			}
		})()
		borrowed := settest.Go(func() error {
			return client.ReapFunc(t.Context(), func(completions []pipeline.Completion) {
				if got := show(completions); got != "0:the first reply 1:2nd " {
					t.Errorf("reaped %s", got)
				}
			})
		})
		for tag, request := range []string{"the first reply", "2nd"} {
			synctest.Wait()
			submit(t, client, uint64(tag), request)
			l.echo(request)
		}
		synctest.Wait()
		if lent := pipeline.Counters(client)["lent"].Load(); lent != uint64(len("the first reply2nd")) {
			t.Errorf("bytes %d to %d are lent", lent>>32, uint32(lent))
		}
		close(proceed)
		settest.Check(t, held.Release(nil))
		settest.Expect(t, borrowed)
		settest.Expect(t, watcher)
	})
}
