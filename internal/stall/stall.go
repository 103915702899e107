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
	due     atomic.Int64 // since start; never later than the pending timer

	mu             sync.Mutex
	pending, spare *time.Timer // made late, because the runtime reports no deadlock while one is pending
}

var (
	// Short is for the few places that a process passes seldom, or for many waiters at once.
	Short = &Limit{longest: 200 * time.Millisecond}
	// Long is for a process's only waiter, in a crowd of processes. Each renewal wakes the monitor twice, and with
	// Short's, a thousand such processes would spend much of their CPU time on that.
	Long = &Limit{longest: time.Second}

	start = time.Now()
)

// margin is the least time that Bound leaves on the timer, for its caller to reach the kernel in.
const margin = 100 * time.Millisecond

// Bound comes before an ordinary system call that may block for good, and after a sleep in the
// network poller that is followed by more than the library's own few steps.
func (l *Limit) Bound() {
	if now := time.Since(start); time.Duration(l.due.Load())-now < margin {
		l.renew(now)
	}
}

// renew starts one timer before it stops the other. To move a timer instead would wake
// a thread now, and two more at its old time.
func (l *Limit) renew(now time.Duration) {
	if t := time.Now(); t == t.Round(0) { //nolint:staticcheck // Equal would ignore that part
		return // a testing/synctest bubble's time has no monotonic part, and its timers are its own
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spare == nil {
		l.spare = time.AfterFunc(l.longest, func() {})
	} else {
		l.spare.Reset(l.longest)
	}
	if l.pending, l.spare = l.spare, l.pending; l.spare != nil {
		l.spare.Stop()
	}
	// If the last has lapsed meanwhile, the monitor may have gone to sleep with none.
	if due := time.Duration(l.due.Swap(int64(now + l.longest))); time.Since(start) >= due {
		wakeMonitor()
	}
}
