package wake

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

// BenchmarkFlush compares the kinds by batch size, with a thread asleep on every
// word and with none. The kinds take turns flush by flush, so that they meet the
// same noise. Each one's figure is its median time in Flush for each entry.
func BenchmarkFlush(b *testing.B) {
	testenv.Ring(b)
	for _, waiters := range []string{"none", "asleep"} {
		for size := 1; size <= maxRingEntries; size *= 2 {
			b.Run(fmt.Sprintf("waiters=%s/size=%d", waiters, size), func(b *testing.B) {
				benchmarkFlush(b, size, waiters == "asleep")
			})
		}
	}
}

// The words are shared, as they are between processes. Private ones would also
// measure the per-process futex table, which is small on recent kernels.
func benchmarkFlush(b *testing.B, size int, sleepers bool) {
	words := make([]atomic.Uint32, size)
	var batch Batch
	release := func(backend *Backend) time.Duration {
		for i := range words {
			words[i].Add(1)
			batch.Add(&words[i], 1, futex.Shared)
		}
		start := time.Now()
		if _, err := backend.Flush(&batch); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	}
	kinds := []Kind{Futex, Ring, Auto}
	backends := map[Kind]*Backend{}
	for _, kind := range kinds {
		backends[kind] = open(b, kind)
		release(backends[kind]) // grow the batch and the ring
	}

	if sleepers {
		var stop atomic.Bool
		var threads sync.WaitGroup
		for i := range words {
			threads.Go(func() {
				for seen := words[i].Load(); !stop.Load(); seen = words[i].Load() {
					_ = futex.Wait(&words[i], seen, futex.Shared, time.Time{})
				}
			})
		}
		defer func() {
			stop.Store(true)
			release(backends[Futex])
			threads.Wait()
		}()
	}

	times := map[Kind][]time.Duration{}
	order := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		order.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		for _, kind := range kinds {
			for i := 0; sleepers && i < size; i++ {
				waketest.AwaitAsleep(b, &words[i], futex.Shared, 1)
			}
			times[kind] = append(times[kind], release(backends[kind]))
		}
	}
	for kind, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2])/float64(size), kind.String()+"-ns/wake")
	}
}
