package procarray

import (
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

func (c *core) Figures(host park.Host) observe.Figures {
	f := observe.Read(c.clears) // the group's waiters, leader and sizes are the array's
	f.Locks = []observe.Lock{c.lock.Figures(sharedClass, "array_shared"), c.lock.Figures(exclusiveClass, "array_exclusive")}
	c.lock.Describe(host, &f)
	c.addWaiters(host, &f)
	oldest, key := c.oldest(host)
	oldest.Age, f.Oldest = c.state.oldest.Age(key), &oldest
	d := &c.doubts
	f.InDoubt = int(d.since(&d.resolved))
	if resolver := park.Session(d.resolver.Load()); resolver != 0 && host.IsOpen(resolver) {
		age := d.resolving.Age(d.resolved.Load() + 1)
		f.Holds = append(f.Holds, observe.Hold{Role: observe.Repairer, Process: host.Opener(resolver), Count: 1, Age: age})
	}
	if d.broken.Load() {
		f.Broken = d.damageText()
	}
	return f
}

// oldest finds the transaction that holds OldestXmin back, and gives a key for it.
// Younger snapshots have a running transaction's ID as their xmin, so on a tie it is that
// one. A snapshot that nothing has ended since holds nothing back, and does not count.
func (c *core) oldest(host park.Host) (_ observe.Transaction, key uint64) {
	var lowest uint64
	index := uint32(table.MaxSlots) // which has no member and no owner
	for id := range c.doubts.running() {
		if lowest == 0 || uint64(id) < lowest {
			lowest = uint64(id)
		}
	}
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
		return observe.Transaction{}, observe.NoKey
	}
	oldest := observe.Transaction{ID: lowest}
	if m := c.members.Find(index); m != nil {
		oldest = observe.Transaction{ID: uint64(m.running()), Xmin: m.xmin.Load(), Process: host.Owner(index)}
	}
	return oldest, lowest + uint64(index)<<40 // a snapshot must not inherit the age of the ID that it saw
}

// NoteHolds scans the array, so however many processes call it, only one does so in
// each half second.
func (c *core) NoteHolds() {
	if half := time.Now().UnixMilli() / 500; c.state.notedAt.Swap(half) != half {
		_, key := c.oldest(c.host)
		c.state.oldest.Note(key)
	}
}
