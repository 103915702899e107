package observe

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// A Tally is changed by one party at a time, and read by anyone. An atomic add would make
// an uncontended hold half as slow again, and an aligned word cannot be read torn.
type Tally uint64

// Load returns the count.
func (t *Tally) Load() uint64 { return atomic.LoadUint64((*uint64)(t)) }

// Count adds one.
func (t *Tally) Count() {
	if hook.Race {
		atomic.AddUint64((*uint64)(t), 1)
	} else {
		*t++
	}
}
