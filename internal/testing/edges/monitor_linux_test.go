package edges

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

// computer answers a request that is not empty by keeping its only processor busy until a deadline.
// A monitor that was left asleep would let that pass for a minute.
var computer = peertest.Register("computer", func(seg *shm.Segment, _ []string) error {
	runtime.GOMAXPROCS(1)
	return must(pipeline.Open(must(settest.Open(seg)), "pipeline", tinyPipeline)).Serve(background, func(batch pipeline.Batch) error {
		if len(batch.Request(0)) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		defer cancel()
		for start := time.Now(); ctx.Err() == nil; {
			if busy := time.Since(start); busy > 20*time.Second {
				return fmt.Errorf("no timer has fired for %v", busy)
			}
		}
		return nil
	})
})

func TestTimersFireWhileAQuietLeaderComputes(t *testing.T) {
	seg, set := settest.Segment(t)
	peertest.Start(t, seg, computer)
	client := must(must(pipeline.Open(set, "pipeline", tinyPipeline)).Connect(pipeline.ClientConfig{}))
	for range 60 { // so that it takes to sleeping in the network poller
		must(client.Call(t.Context(), nil, nil))
		time.Sleep(2 * time.Millisecond)
	}
	time.Sleep(1300 * time.Millisecond) // for its last timer to lapse
	_, err := client.Call(t.Context(), []byte("compute"), nil)
	wantError(t, err, nil)
}
