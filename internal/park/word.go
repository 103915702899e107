// Package park is the layer between the kernel and the protocols: slots on
// which a caller sleeps, batches that wake them, and the tables in which a
// protocol keeps its state. Everything here runs over ordinary memory or over
// a segment, so the protocols above are written once.
//
// # Invariants
//
// A protocol's own state is the only truth. A waiter arms its slot, checks
// that state again, and only then sleeps. A waker changes the state and then
// nudges the slot. Atomics are sequentially consistent, so either the waiter
// sees the change or the waker sees the armed slot. A nudge carries no meaning
// and leaves nothing behind on a slot that is awake: it may be late, doubled
// or meant for an earlier owner. That is why recovery may nudge freely, and
// why lock waits, group waits and a user's tokens share a slot without
// disturbing one another.
//
// A nudge marks the slot rung and puts the debt in a Batch. The mark stays
// until the sleeper runs, so if the waker dies the debt can be found again.
package park

// A word is a slot's state. Its low half is the futex of a sleeping thread.
//
//	bits 32-63  generation: odd while the slot has an owner
//	bits  4-31  tokens
//	bits  0-3   how the owner sleeps, if it does
type word uint64

const (
	asGoroutine word = 1 << iota // receiving from Slot.wake, or from Slot.ready if selecting
	asThread                     // in FUTEX_WAIT on this word
	selecting                    // with asGoroutine: in the caller's own select
	rung                         // a wake is owed

	armed     = asGoroutine | asThread
	sleepBits = armed | selecting | rung

	oneToken  word = 1 << 4
	tokenBits      = MaxTokens * oneToken

	generationShift = 32
)

// MaxTokens is the most tokens that a slot can hold.
const MaxTokens = 1<<28 - 1

func (w word) generation() uint32 { return uint32(w >> generationShift) }

// needsRing reports whether the owner sleeps and nobody has taken on waking it.
func (w word) needsRing() bool { return w&armed != 0 && w&rung == 0 }

// An ID names one ownership of one slot: a generation above an index. It goes
// stale when the slot is released or its process dies.
type ID uint64

// MakeID joins the parts of an ID.
func MakeID(index, generation uint32) ID { return ID(generation)<<generationShift | ID(index) }

// Index returns the slot's place in its set.
func (id ID) Index() uint32 { return uint32(id) }

// Generation tells this ownership from the slot's others. It is odd.
func (id ID) Generation() uint32 { return uint32(id >> generationShift) }
