//go:build pausepoints

package pipeline_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestCancelledStandbyDoesNotTakeOver(t *testing.T) {
	p := pipeline.New(small)
	first := lead(t, p)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var once sync.Once
	t.Cleanup(pause.Hook(func(point string) {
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
