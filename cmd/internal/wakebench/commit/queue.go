//go:build linux

package commit

import (
	"math/bits"
	"sync/atomic"
)

// A queue holds clients in order of arrival, for many producers and one
// consumer, in a dense ring that the consumer reads straight through.
//
// Positions count from 1. A cell holds a position and a client, and is free
// for any later position. One compare-and-swap both claims and fills it, so a
// producer that is preempted leaves no gap to hold up the others. A client is
// queued at most once and the ring has a cell for each, so it cannot overflow.
type queue struct {
	hint  *atomic.Uint64 // a filled position, usually the latest
	cells []atomic.Uint64
}

const (
	clientBits = 20 // leaves the position 44 bits: 200 days at a million a second
	clientMask = 1<<clientBits - 1
	hintWords  = 16 // two cache lines, which the hardware fetches together
)

// queueWords returns the memory that a queue of so many clients needs.
func queueWords(clients int) int { return hintWords + max(1<<bits.Len(uint(clients-1)), hintWords) }

// queueIn lays a queue over queueWords of memory, which is empty when zeroed.
func queueIn(words []atomic.Uint64) queue { return queue{&words[0], words[hintWords:]} }

func (q *queue) cell(pos uint64) *atomic.Uint64 { return &q.cells[pos&uint64(len(q.cells)-1)] }

func (q *queue) push(client uint32) {
	for pos := q.hint.Load() + 1; ; {
		cell := q.cell(pos)
		old := cell.Load()
		if filled := old >> clientBits; filled >= pos {
			pos = filled + 1
		} else if cell.CompareAndSwap(old, pos<<clientBits|uint64(client)) {
			q.hint.Store(pos)
			return
		}
	}
}

// take appends the clients after position taken, and returns the new one.
func (q *queue) take(taken uint64, group []uint32) (uint64, []uint32) {
	for {
		entry := q.cell(taken + 1).Load()
		if entry>>clientBits != taken+1 {
			return taken, group
		}
		taken++
		group = append(group, uint32(entry&clientMask))
	}
}
