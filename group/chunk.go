package group

// In a segment, a process with a crowd of callers queues their items in chunks; see gather.go. A
// chunk is an entry with room for many items, so a leader pays for each chunk what it would for one
// member. It belongs to a session and not to a slot, and its wakes go to that session's watcher.
//
// The chunk's status goes through the same phases as any entry's. Its items come and go, one bit
// each, until the leader seals them just after it has taken the chunk.

import (
	"math/bits"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

const (
	chunkItems = 32
	sealed     = 1 << chunkItems
	maxChunks  = 2048 // so that they add little to a large set's size, or to a repair
)

// chunksFor has room for an item for each slot, and some to spare, since chunks are seldom full.
func chunksFor(slots uint32) uint32 { return min(slots/chunkItems+slots/(4*chunkItems), maxChunks) }

type chunk struct {
	entry
	items atomic.Uint64 // a bit for each, and sealed
	mixed atomic.Bool   // its leader had a Config.RunEach, and has failed one item
	left  atomic.Uint32 // counts the sealed items whose callers have gone
	owner atomic.Uint32 // a park.Session, or 0; written before status
	_     [28]byte
}

// Entries are numbered by slot and then by chunk, and so are their errors, and the places of items.

func (c *core[T]) chunkOf(index uint32) *chunk {
	if index < c.slots || int(index-c.slots) >= len(c.chunks) {
		return nil
	}
	return &c.chunks[index-c.slots]
}

func (c *core[T]) entry(index uint32) *entry {
	if k := c.chunkOf(index); k != nil {
		return &k.entry
	}
	return c.entries.At(index)
}

func (c *core[T]) firstPlace(index uint32) uint32 { return c.slots + (index-c.slots)*chunkItems }

// allEntries yields every entry that may be in use.
func (c *core[T]) allEntries(yield func(uint32, *entry) bool) {
	for index, e := range c.entries.All() {
		if !yield(index, e) {
			return
		}
	}
	for i := range c.chunks {
		if !yield(c.slots+uint32(i), &c.chunks[i].entry) {
			return
		}
	}
}

// hasMember reports whether an entry's owner is still there. Its status must be read first.
func (c *core[T]) hasMember(index uint32, e *entry) bool {
	if k := c.chunkOf(index); k != nil {
		return c.isOpen(k.owner.Load())
	}
	return c.host.Owned(index, e.generation.Load())
}

func (c *core[T]) isOpen(owner uint32) bool { return owner != 0 && c.host.IsOpen(park.Session(owner)) }

// claim makes a chunk this process's, if nobody has it and no leader can be using it.
func (c *core[T]) claim(k *chunk) bool {
	last := k.owner.Load()
	if c.isOpen(last) || !k.load().settled() || !k.owner.CompareAndSwap(last, uint32(c.host.Session())) {
		return false
	}
	hook.At("group.chunk.claimed")
	if !k.load().settled() { // another has had it meanwhile, and abandoned it
		k.owner.Store(0)
		return false
	}
	return true
}

// takeChunk follows the chunk's move to taken.
func (c *core[T]) takeChunk(index uint32, k *chunk) {
	items := uint32(k.items.Or(sealed))
	hook.At("group.chunk.sealed")
	c.host.SyncRace()
	for first, wanted := c.firstPlace(index), k.wantsItem.Load(); items != 0; items &= items - 1 {
		c.takeItem(first+uint32(bits.TrailingZeros32(items)), wanted)
	}
}

// chunkAt returns the chunk that has a place, or nil if that is a slot's.
func (c *core[T]) chunkAt(place uint32) *chunk {
	if place < c.slots {
		return nil
	}
	return c.chunkOf(c.slots + (place-c.slots)/chunkItems)
}

// sameSleeper reports whether two entries' wakes go to one goroutine.
func (c *core[T]) sameSleeper(a, b uint32) bool {
	j, k := c.chunkOf(a), c.chunkOf(b)
	return a == b || j != nil && k != nil && j.owner.Load() == k.owner.Load()
}

// wake has an entry's member, or its watcher, look again.
func (c *core[T]) wake(index uint32, wakes *park.Wakes) {
	if k := c.chunkOf(index); k == nil {
		wakes.Add(c.host, index)
	} else {
		c.wakeWatcher(park.Session(k.owner.Load()).Index(), wakes)
	}
}

// wakeWatcher may find none. The next one names itself before it looks at its chunks.
func (c *core[T]) wakeWatcher(process int, wakes *park.Wakes) {
	if slot := c.watchers[process].Load(); slot != 0 {
		wakes.Add(c.host, slot-1)
	}
}
