package wake

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/uring"
)

// A Batch collects the wakes that a leader owes. The zero value is empty and
// ready. It keeps its storage across flushes, so reuse does not allocate.
//
// A Batch is for one goroutine at a time, and must not be copied after use.
type Batch struct {
	wakes []uring.Wake
	pipes []int
}

// Add records a wake for at most n of the threads asleep on word. A count of
// zero or less records nothing, and one above [futex.All] means All. Change the
// word before the flush; the backend neither reads nor writes it.
func (b *Batch) Add(word *atomic.Uint32, n int, scope futex.Scope) {
	if n > 0 {
		b.wakes = append(b.wakes, uring.Wake{Word: word, N: n, Scope: scope})
	}
}

// AddPipe records a wake for a waiter that polls a pipe: one zero byte is written to fd.
// That must not block, and must stay open until the flush has returned. If the pipe is
// full the flush reports [syscall.EAGAIN].
func (b *Batch) AddPipe(fd int) { b.pipes = append(b.pipes, fd) }

// Len returns the number of wakes recorded since the last flush.
func (b *Batch) Len() int { return len(b.wakes) + len(b.pipes) }

func (b *Batch) reset() {
	clear(b.wakes) // let the words be collected or unmapped
	b.wakes, b.pipes = b.wakes[:0], b.pipes[:0]
}
