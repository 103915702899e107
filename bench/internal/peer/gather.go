//go:build linux

package peer

import (
	"runtime"
	"sync"
)

// gather yields for as long as that makes a queue grow. The caller holds mu,
// which guards the queue's length.
//
// Whoever adds the first item makes the queue's taker the next goroutine to
// run. Unless it stood aside for the others, its batches would be of one.
func gather(mu *sync.Mutex, length func() int) {
	for seen := 0; seen < length(); {
		seen = length()
		mu.Unlock()
		runtime.Gosched()
		mu.Lock()
	}
}
