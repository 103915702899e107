package park

import (
	"sync"

	"github.com/wakeup/wakeup/internal/hook"
)

// Wakes collects the wakes that a protocol owes. Add while holding a lock, and
// Flush after dropping it. The zero Wakes is empty, and costs nothing if it
// stays so.
type Wakes struct{ batch *Batch }

var batches = sync.Pool{New: func() any { return new(Batch) }}

// Add has the owner of a slot check its condition again, if it sleeps. Unless Repair
// would wake it too, the change that it waits for and this call belong in one Host.Step.
func (wakes *Wakes) Add(host Host, index uint32) {
	hook.At("slot.wake.entered")
	c := host.set.cells.At(index)
	for w := c.load(); w&armed != 0; w = c.load() {
		if c.swap(w, w|owed) {
			hook.At("slot.wake.owed")
			wakes.get().owe(host.set, index, c, w)
			return
		}
	}
}

func (wakes *Wakes) get() *Batch {
	if wakes.batch == nil {
		wakes.batch = batches.Get().(*Batch)
	}
	return wakes.batch
}

// Flush pays what is owed.
func (wakes *Wakes) Flush() {
	if b := wakes.batch; b != nil {
		wakes.batch = nil
		b.Flush()
		batches.Put(b)
	}
}
