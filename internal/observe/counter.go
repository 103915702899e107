package observe

import (
	"sync/atomic"
	"unsafe"

	"github.com/wakeup/wakeup/internal/hook"
)

// A Counter is changed by one party at a time, and read by anyone. An atomic add would make
// an uncontended hold half as slow again, and an aligned word cannot be read torn.
type Counter uint64

// Load returns the count.
func (c *Counter) Load() uint64 { return atomic.LoadUint64((*uint64)(c)) }

// Count adds one.
func (c *Counter) Count() {
	if hook.Race {
		atomic.AddUint64((*uint64)(c), 1)
	} else {
		*c++
	}
}

// Set makes it a gauge.
func (c *Counter) Set(n uint64) {
	if hook.Race {
		atomic.StoreUint64((*uint64)(c), n)
	} else {
		*c = Counter(n)
	}
}

// A Striped counter is added to by any number of processors at once. It can live in a segment.
type Striped [1 << stripeBits]struct {
	n atomic.Uint64
	_ [56]byte
}

const stripeBits = 6

// Count adds one. A goroutine keeps to one stripe, by the address of its stack, so that mostly stays in its processor's cache.
func (s *Striped) Count() {
	var onStack byte
	const smallestStack, golden = 2 << 10, 0x9e3779b97f4a7c15
	s[uint64(uintptr(unsafe.Pointer(&onStack)))/smallestStack*golden>>(64-stripeBits)].n.Add(1) // the address is only a number
}

// Load returns the count.
func (s *Striped) Load() (n uint64) {
	for i := range s {
		n += s[i].n.Load()
	}
	return n
}
