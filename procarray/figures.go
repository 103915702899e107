package procarray

import (
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
)

func (c *core) Figures(host park.Host) observe.Figures {
	clears := observe.Read(c.clears)
	present := &observe.Present{Oldest: new(observe.Transaction)}
	if of := clears.Present; of != nil { // unless the set is closed
		present.Waiters, present.Holds, present.Broken = of.Waiters, of.Holds, of.Broken
	}
	c.lock.Describe(host, present)
	if index, key := c.oldest(); key != observe.Nothing {
		present.Oldest = &observe.Transaction{
			ID: uint64(c.members.At(index).running()), Xmin: c.members.At(index).xmin.Load(), Process: host.Owner(index), Age: c.state.oldest.Age(key),
		}
	}
	return observe.Figures{
		Present:    present,
		GroupSizes: clears.GroupSizes,
		Locks: []observe.Lock{
			c.lock.Figures(sharedClass, "array_shared"),
			c.lock.Figures(exclusiveClass, "array_exclusive"),
		},
	}
}

// oldest finds the member that holds OldestXmin back, and gives a key for its transaction.
// Younger snapshots have a running transaction's ID as their xmin, so on a tie it is that
// one. A snapshot that nothing has ended since holds nothing back, and does not count.
func (c *core) oldest() (index uint32, key uint64) {
	var lowest uint64
	for i, m := range c.members.All() {
		if id := uint64(m.running()); id != 0 && (lowest == 0 || id < lowest) {
			index, lowest = i, id
		}
	}
	xmax := c.state.xmax.Load()
	for i, m := range c.members.All() {
		if xmin := m.xmin.Load(); xmin != 0 && xmin < xmax && (lowest == 0 || xmin < lowest) {
			index, lowest = i, xmin
		}
	}
	if lowest == 0 {
		return 0, observe.Nothing
	}
	return index, lowest + uint64(index)<<40 // a snapshot must not inherit the age of the ID that it saw
}

// NoteHolds scans the array, so however many processes call it, only one does so in
// each half second.
func (c *core) NoteHolds() {
	if half := time.Now().UnixMilli() / 500; c.state.notedAt.Swap(half) != half {
		_, key := c.oldest()
		c.state.oldest.Note(key)
	}
}
