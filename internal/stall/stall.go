// Package stall bounds a freeze that the runtimes of Go 1.26 and 1.27 can fall into.
//
// A stop of the world, as for a collection, looks once for threads that are in system
// calls. It misses one that is just entering, and then waits until that call returns or the
// runtime's monitor takes its processor away. A futex wait does not return, since its waker
// is stopped too, and the monitor sleeps until the next Go timer, or for a minute.
//
// So a timer is kept pending around every call that may block for good. It wakes no
// sleeper, and so cannot hide a lost wake.
package stall

import (
	"sync"
	"sync/atomic"
	"time"
)

// longest is about how long a freeze can then last.
const longest = 200 * time.Millisecond

var (
	start = time.Now()
	// It is made late, because the runtime reports no deadlock while a timer is pending.
	timer = sync.OnceValue(func() *time.Timer { return time.AfterFunc(longest, func() {}) })
	due   atomic.Int64 // since start; never later than the timer
)

// Bound comes before a system call that may block for good. It leaves the timer at least
// half its time, which is for the caller to reach the kernel in.
func Bound() {
	if now := time.Since(start); time.Duration(due.Load())-now < longest/2 {
		timer().Reset(longest)
		due.Store(int64(now + longest))
	}
}
