package wake

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/testenv"
	"github.com/wakeup/wakeup/internal/waketest"
)

// BenchmarkFlush compares the kinds by batch size, with a thread asleep on every
// word and with none. ns/wake is the leader's time in Flush for each entry; with
// sleepers, ns/op also covers their running and going back to sleep.
//
//	go test -run '^$' -bench Flush -count 6 ./wake | benchstat -col /kind -
func BenchmarkFlush(b *testing.B) {
	for _, waiters := range []string{"none", "asleep"} {
		for size := 1; size <= maxRingEntries; size *= 2 {
			for _, kind := range []Kind{Futex, Ring, Auto} {
				b.Run(fmt.Sprintf("waiters=%s/size=%d/kind=%v", waiters, size, kind), func(b *testing.B) {
					if kind == Ring {
						testenv.Ring(b)
					}
					benchmarkFlush(b, open(b, kind), size, waiters == "asleep")
				})
			}
		}
	}
}

// The words are shared, as they are between processes. Private ones would also
// measure the per-process futex table, which is small on recent kernels.
func benchmarkFlush(b *testing.B, backend *Backend, size int, sleepers bool) {
	words := make([]atomic.Uint32, size)
	var batch Batch
	release := func() time.Duration {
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
	release() // grow the batch and the ring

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
			release()
			threads.Wait()
		}()
	}

	var flushing time.Duration
	for b.Loop() {
		if sleepers {
			for i := range words {
				waketest.AwaitAsleep(b, &words[i], futex.Shared, 1)
			}
		}
		flushing += release()
	}
	b.ReportMetric(float64(flushing)/float64(b.N*size), "ns/wake")
}
