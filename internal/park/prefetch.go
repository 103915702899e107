package park

// A woken goroutine's stack is cold, and misses on it are most of a crowd's cost. So a waker
// tells each sleeper who will run soon after it, and each fetches that one's stack.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/waitq"
)

// stacks are only hints, and keep nothing alive. Anyone in the process may use them.
type stacks struct{ own, ahead atomic.Uintptr }

// stackLines covers the frames of a protocol's sleep, and of a few callers.
const stackLines = 2 * waitq.StackLines

func (s *stacks) noteOwn() {
	if own := uintptr(waitq.Stack()); s.own.Load() != own {
		s.own.Store(own)
	}
}

func (s *stacks) fetchAhead() {
	if s.ahead.Load() != 0 {
		waitq.Address(s.ahead.Swap(0)).Fetch(stackLines)
	}
}

// wakeGoroutines wakes slots in order.
func wakeGoroutines(slots []*Slot) {
	const (
		crowd = 16 // fewer stay in the cache
		lead  = 2  // the very next would leave the fetch too little time
	)
	for i, s := range slots {
		if len(slots) >= crowd && i+lead < len(slots) {
			last := len(slots) - 1
			waitq.AddressOf(slots[min(i+2*waitq.FetchDistance, last)]).Fetch(2)
			waitq.AddressOfChannel(slots[min(i+waitq.FetchDistance, last)].wake).Fetch(2)
			s.stacks.ahead.Store(slots[i+lead].stacks.own.Load())
		}
		s.wakeGoroutine()
	}
}
