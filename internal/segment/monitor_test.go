//go:build linux

package segment_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// hookComputer has the poll run a hook that keeps the only processor busy until a deadline.
// A monitor that was left asleep would let that pass for a minute.
var hookComputer = peertest.Register("hook computer", func(seg *shm.Segment, _ []string) error {
	runtime.GOMAXPROCS(1)
	result := make(chan error, 1)
	defer seg.OnDeparture(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		for start := time.Now(); ctx.Err() == nil; {
			if busy := time.Since(start); busy > 20*time.Second {
				result <- fmt.Errorf("no timer has fired for %v", busy)
				return
			}
		}
		result <- nil
	})()
	time.Sleep(700 * time.Millisecond) // for its last timer to lapse
	segment.MissNotification(inside(seg))
	return <-result
})

func TestTimersFireWhileThePollRunsAHook(t *testing.T) {
	peertest.Start(t, peertest.Segment(t, 1), hookComputer).Wait()
}
