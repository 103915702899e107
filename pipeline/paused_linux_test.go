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
