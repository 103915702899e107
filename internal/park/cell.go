package park

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
)

// A cell is the part of a slot that every process sees.
type cell struct {
	word  atomic.Uint64
	owner atomic.Uint32 // a segment.Process, or 0 if free; taken before word is touched, given up after
	order atomic.Uint32 // place in the batch that first owed it a wake
}

// A word is a slot's state. Its low half is the futex of a sleeping thread.
//
//	bits 32-63  generation: odd while the slot has an owner
//	bits  4-31  tokens
//	bits  0-3   how the owner sleeps, if it does
type word uint64

const (
	asGoroutine word = 1 << iota // receiving from Slot.wake, or from Slot.ready if selecting
	asThread                     // in FUTEX_WAIT
	selecting                    // with asGoroutine: in the caller's own select
	owed                         // someone has set out to wake it

	onPipe    = asGoroutine | asThread // in the network poller, or as a goroutine
	armed     = asGoroutine | asThread
	sleepBits = armed | selecting | owed

	oneToken  word = 1 << 4
	tokenBits      = MaxTokens * oneToken

	generationShift = 32
)

// MaxTokens is the most tokens that a slot can hold.
const MaxTokens = 1<<28 - 1

func (w word) generation() uint32 { return uint32(w >> generationShift) }

func (w word) owedAsGoroutine() bool { return w&(asGoroutine|owed) == asGoroutine|owed }

func (c *cell) load() word              { return word(c.word.Load()) }
func (c *cell) swap(old, new word) bool { return c.word.CompareAndSwap(uint64(old), uint64(new)) }

// takeOver passes on a cell that is free or whose process is gone; 0 frees it. It
// ends the generation first, or the dead's ID would seem to have a live owner.
func (c *cell) takeOver(last, next segment.Process) bool {
	// The word is read before the owner, so it cannot be a successor's.
	for w := c.load(); last != 0 && w.generation()&1 != 0 && c.process() == last; w = c.load() {
		c.swap(w, word(w.generation()+1)<<generationShift)
	}
	return c.owner.CompareAndSwap(uint32(last), uint32(next))
}

func (c *cell) process() segment.Process { return segment.Process(c.owner.Load()) }

// occupy moves to the next odd generation, with no tokens, and returns it.
func (c *cell) occupy() uint32 {
	generation := (c.load().generation() + 1) | 1
	c.word.Store(uint64(generation) << generationShift)
	return generation
}

// vacate moves to the next even generation, and gives the cell up.
func (c *cell) vacate() {
	c.word.Store(uint64((c.load().generation()|1)+1) << generationShift)
	hook.At("slot.free.stale")
	c.owner.Store(0)
}

// An ID names one ownership of one slot: a generation above an index. It goes
// stale when the slot is released or its process dies.
type ID uint64

// Index returns the slot's place in its set.
func (id ID) Index() uint32 { return uint32(id) }

// Generation tells this ownership from the slot's others. It is odd.
func (id ID) Generation() uint32 { return uint32(id >> generationShift) }
