package sema

import (
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/wake"
)

// A Batch posts tokens now and wakes their waiters later, together. Post while
// holding a lock, and Flush after dropping it. A waiter that is not asleep can
// take its token before the flush.
//
// The zero Batch is ready. It pays through the backend of the first Set that it
// owes a wake, or by plain futex calls if there is none. One goroutine uses a
// Batch at a time, and reuses it to avoid allocation. It must not be copied.
type Batch struct {
	wakes park.Batch
	local []*Semaphore // in ordinary memory, with waiters to serve
}

// NewBatch returns a Batch that pays its futex wakes through backend.
func NewBatch(backend *wake.Backend) *Batch {
	return &Batch{wakes: park.Batch{Backend: backend}}
}

// PostSlot gives a token to the owner of a slot of set.
func (b *Batch) PostSlot(set *Set, id ID) error {
	return set.core().Post(park.ID(id), &b.wakes)
}

// PostN adds n tokens to s.
func (b *Batch) PostN(s *Semaphore, n int) error { return s.post(n, b) }

func (b *Batch) owe(s *Semaphore) {
	if s.isShared() {
		b.wakes.WakeAll(s.shared)
	} else if n := len(b.local); n == 0 || b.local[n-1] != s {
		b.local = append(b.local, s)
	}
}

// Flush wakes every sleeper that the posts since the last Flush have released.
// The goroutines of each process are handed to its scheduler oldest post first.
func (b *Batch) Flush() {
	b.wakes.Flush()
	for _, s := range b.local {
		s.waiters().posted()
	}
	clear(b.local)
	b.local = b.local[:0]
}
