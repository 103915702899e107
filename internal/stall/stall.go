// Package stall keeps the Go runtime's monitor from sleeping for long at a bad time.
//
// The monitor preempts goroutines, and polls the network while every processor is busy. When
// all are idle it sleeps until the next Go timer that it knows of, or for a minute, and only
// an ordinary system call wakes it sooner. That can stall a process in two ways:
//
//   - A goroutine that the network poller wakes, and that makes only raw calls, leaves it
//     asleep. While that goroutine computes, no timer fires and no socket is read.
//   - In Go 1.26 and 1.27, a stop of the world can miss a thread that is just entering a system
//     call, and then waits until that returns or the monitor takes its processor away. A futex
//     wait does not return, since its waker is stopped too.
//
// So a timer is kept pending at those times. It wakes no sleeper, and so cannot hide a lost wake.
package stall

import (
	"sync"
	"sync/atomic"
	"time"
)

// longest is about how long a stall can then last.
const longest = 200 * time.Millisecond

var (
	start = time.Now()
	// It is made late, because the runtime reports no deadlock while a timer is pending.
	timer = sync.OnceValue(func() *time.Timer { return time.AfterFunc(longest, func() {}) })
	due   atomic.Int64 // since start; never later than the timer
)

// Bound comes before a system call that may block for good, and after a sleep in the network
// poller that is followed by more than the library's own few steps. It leaves the timer at least
// half its time, which is for the caller to reach the kernel in.
func Bound() {
	now := time.Since(start)
	if left := time.Duration(due.Load()) - now; left < longest/2 {
		timer().Reset(longest)
		due.Store(int64(now + longest))
		// If the timer has lapsed meanwhile, the monitor may have gone to sleep with none.
		if time.Since(start) >= now+left {
			wakeMonitor()
		}
	}
}
