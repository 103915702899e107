//go:build linux

package wake_test

import (
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/wake"
)

// A leader releases followers that each sleep on a word of their own.
func Example() {
	backend, err := wake.New(wake.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	released := make([]atomic.Uint32, 16)
	var followers sync.WaitGroup
	for i := range released {
		followers.Go(func() {
			for released[i].Load() == 0 {
				_ = futex.Wait(&released[i], 0, futex.Private, time.Time{})
			}
		})
	}

	var batch wake.Batch
	for i := range released {
		released[i].Store(1)
		batch.Add(&released[i], 1, futex.Private)
	}
	stats, err := backend.Flush(&batch)
	if err != nil {
		log.Fatal(err)
	}
	followers.Wait()
	fmt.Println(stats.RingWakes+stats.FutexWakes, "wakes sent")
	// Output: 16 wakes sent
}
