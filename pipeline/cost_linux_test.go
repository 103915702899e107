package pipeline_test

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestPipelineInSteadyStateAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector makes sync.Pool drop items")
	}
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		serve(t, w.At(0), echo)
		client, request, buf := connect(t, w.At(1), time.Hour), []byte("request"), make([]byte, 0, 10)
		all := tagged("request")
		round := func() {
			_, err := client.Call(t.Context(), request, buf)
			settest.Check(t, err)
			settest.Check(t, client.Submit(t.Context(), 1, request))
			_, err = client.Reap(t.Context())
			settest.Check(t, err)
			_, err = client.SubmitAll(t.Context(), all)
			settest.Check(t, err)
			settest.Check(t, client.ReapFunc(t.Context(), func([]pipeline.Completion) {}))
		}
		for range 100 {
			round()
		}
		if n := testing.AllocsPerRun(500, round); n != 0 {
			t.Errorf("%v allocations each round", n)
		}
	})
}

func TestReleaseWakesOneSleeperForEachClient(t *testing.T) {
	cfg := small
	cfg.MaxInFlight = 100
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		l := lead(t, w.At(0)) // first, since a new leader wakes every watcher
		var results []<-chan error
		for party := 1; party <= 2; party++ {
			client := connect(t, w.At(party), 0)
			for range cfg.MaxInFlight {
				results = append(results, enter(t.Context(), t, w.At(0), client, ""))
			}
		}
		batch := l.take(make([]string, len(results))...)
		settest.AwaitAsleep(t, w.Set(0), 2)
		before := observe.Read(w.Set(0)).Waits.BatchSizes
		settest.Check(t, batch.Release(nil))
		for _, result := range results {
			settest.Expect(t, result)
		}
		if after := observe.Read(w.Set(0)).Waits.BatchSizes; after.Sum-before.Sum != 2 || after.Count()-before.Count() != 1 {
			t.Errorf("%d slots were woken in %d flushes", after.Sum-before.Sum, after.Count()-before.Count())
		}
	})
}

func TestDroppedPipelineIsCollectedWithItsClients(t *testing.T) {
	var reply weak.Pointer[byte]
	func() {
		p := pipeline.New(small)
		client, err := p.Connect(pipeline.ClientConfig{})
		settest.Check(t, err)
		ctx, stop := context.WithCancel(t.Context())
		served := settest.Go(func() error { return p.Serve(ctx, echo) })
		for range 40 { // under a context that outlives it
			submit(t, client, 0, "a reply too long to share its allocation")
			got, err := client.Reap(t.Context())
			settest.Check(t, err)
			reply = weak.Make(&got[0].Reply[0])
		}
		stop()
		settest.Expect(t, served, context.Canceled)
	}()
	until(t, "the client to be collected", func() bool {
		runtime.GC()
		return reply.Value() == nil
	})
}

func TestMillionInFlightTakeLittleMemoryEach(t *testing.T) {
	n := 1_000_000
	if testing.Short() || hook.Race {
		n /= 10
	}
	heap := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	p := pipeline.New(pipeline.Config{MaxInFlight: n, MaxRequest: 1, MaxReply: 1, Buffer: 1 << 20})
	client, l := connect(t, p, time.Hour), lead(t, p)
	for round := range 2 {
		for range n {
			if err := client.TrySubmit(0, nil); err != nil {
				t.Fatal(err)
			}
		}
		batch, err := l.Take(t.Context())
		settest.Check(t, err)
		each := (heap() - before) / batch.Len()
		if t.Logf("round %d: %d bytes each", round, each); each > 160 {
			t.Errorf("that is too many")
		}
		settest.Check(t, batch.Release(nil))
		for left := n; left > 0; {
			completions, err := client.Reap(t.Context())
			settest.Check(t, err)
			left -= len(completions)
		}
	}
}
