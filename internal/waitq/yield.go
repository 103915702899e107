package waitq

// A goroutine that blocks in an ordinary system call keeps its processor, and the goroutines queued
// on that, until the runtime's monitor or an idle thread takes them. Either costs several context
// switches. So whoever is about to block lets a crowd that has just been readied run first.

import (
	"runtime"
	"sync/atomic"
)

// perYield is fewer goroutines than the scheduler runs before it comes back to one that has yielded.
const perYield = 32

// A Crowd counts goroutines that have been readied, and may not have run.
type Crowd int32

// Yield reports false once it has let them all run.
func (c *Crowd) Yield() bool {
	if *c <= 0 {
		return false
	}
	*c -= perYield
	runtime.Gosched()
	return true
}

var lastCrowd atomic.Int32

// TakeCrowd returns the last crowd that any Queue has readied, once. It is for whoever wakes watchers.
func TakeCrowd() Crowd {
	if lastCrowd.Load() == 0 {
		return 0
	}
	return Crowd(lastCrowd.Swap(0))
}
