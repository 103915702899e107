package observe

import (
	"sync/atomic"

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
