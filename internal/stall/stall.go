// Package stall keeps the Go runtime's monitor from sleeping for long at a bad time.
//
// The monitor preempts goroutines, and polls the network while every processor is busy. When
// all are idle it sleeps until the next Go timer that it knows of, or for a minute, and only
// an ordinary system call wakes it sooner. That can stall a process in two ways:
//
//   - A goroutine that the network poller wakes, and that makes only raw calls, leaves it
//     asleep. While that goroutine computes, it is not preempted and no socket is read.
//   - In Go 1.26 and 1.27, a stop of the world can miss a thread that is just entering an ordinary
//     system call, and then waits until that returns or the monitor takes its processor away. A
//     futex wait may never return, since its waker may be stopped too.
//
// So a timer is kept pending at those times. It wakes no sleeper, and so cannot hide a lost wake.
package stall

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Limit is about how long a stall can last.
type Limit struct {
	longest time.Duration
	timer   func() *time.Timer
	due     atomic.Int64 // since start; never later than the timer
}

var (
	// Short is for the few places that a process passes seldom, or for many waiters at once.
	Short = newLimit(200 * time.Millisecond)
	// Long is for a process's only waiter. Each renewal wakes two more threads, and with
	// Short's, a thousand such processes would spend half their CPU time on that.
	Long = newLimit(time.Second)

	start = time.Now()
)

func newLimit(longest time.Duration) *Limit {
	// The timer is made late, because the runtime reports no deadlock while one is pending.
	return &Limit{longest: longest, timer: sync.OnceValue(func() *time.Timer { return time.AfterFunc(longest, func() {}) })}
}

// margin is the least time that Bound leaves on the timer, for its caller to reach the kernel in.
const margin = 100 * time.Millisecond

// Bound comes before an ordinary system call that may block for good, and after a sleep in the
// network poller that is followed by more than the library's own few steps.
func (l *Limit) Bound() {
	now := time.Since(start)
	if left := time.Duration(l.due.Load()) - now; left < margin {
		l.timer().Reset(l.longest)
		l.due.Store(int64(now + l.longest))
		// If the timer has lapsed meanwhile, the monitor may have gone to sleep with none.
		if time.Since(start) >= now+left {
			wakeMonitor()
		}
	}
}
