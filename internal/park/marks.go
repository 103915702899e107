package park

import (
	"math/bits"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/pause"
)

// Marks is a set of slots: who waits for a lock, a group or a signal.
//
// It is a bitmap rather than a linked list because every change is then one
// atomic step. A waiter can leave at any time, and a process that is stopped
// or killed part-way leaves nothing half-linked.
//
// Two levels of summary make an empty set one load. Add sets bits from the
// leaf up and Drain clears them from the top down, so a marked slot can always
// be reached from the top or is about to be met by a Drain. Nothing else
// clears a summary, which may therefore be set over nothing.
type Marks struct {
	set    *Set
	top    *atomic.Uint64 // bit b covers mids b, b+64, ...
	mids   Table[atomic.Uint64]
	leaves Table[atomic.Uint64]
}

const (
	slotsPerLeaf = 64
	slotsPerMid  = 64 * slotsPerLeaf
)

// Place lays the marks out.
func (m *Marks) Place(set *Set, l *Layout) {
	m.set = set
	m.top = Place[atomic.Uint64](l)
	PlaceTable(l, &m.mids, slotsPerMid)
	PlaceTable(l, &m.leaves, slotsPerLeaf)
}

// Any is false only if there is nothing for Drain to find.
func (m *Marks) Any() bool { return m.top.Load() != 0 }

// Add marks a slot.
func (m *Marks) Add(index uint32) {
	setBit(m.leaves.At(index/slotsPerLeaf), index)
	pause.At("marks.add.leaf")
	setBit(m.mids.At(index/slotsPerMid), index/slotsPerLeaf)
	setBit(m.top, index/slotsPerMid)
}

// Remove unmarks a slot, and reports whether it was marked.
func (m *Marks) Remove(index uint32) bool {
	bit := uint64(1) << (index % 64)
	return m.leaves.At(index/slotsPerLeaf).And(^bit)&bit != 0
}

// Has reports whether a slot is marked.
func (m *Marks) Has(index uint32) bool {
	return m.leaves.At(index/slotsPerLeaf).Load()&(1<<(index%64)) != 0
}

// Drain unmarks every slot and visits it. It takes each leaf once, so it does
// not chase slots that are marked again.
func (m *Marks) Drain(visit func(index uint32)) {
	if !m.Any() {
		return
	}
	top := m.top.Swap(0)
	pause.At("marks.drain.top")
	extent := m.set.Extent() // after the swap, so that it covers whoever had set top
	for mid := uint32(0); mid*slotsPerMid < extent; mid++ {
		if top&(1<<(mid%64)) == 0 {
			continue
		}
		for summary := m.mids.At(mid).Swap(0); summary != 0; summary &= summary - 1 {
			m.drainLeaf(mid*64+lowestBit(summary), visit)
		}
	}
}

// DrainLeaves is Drain for recovery: it ignores the summaries, which a dead
// Drain may have cleared.
func (m *Marks) DrainLeaves(visit func(index uint32)) {
	for leaf := range (m.set.Extent() + slotsPerLeaf - 1) / slotsPerLeaf {
		m.drainLeaf(leaf, visit)
	}
}

func (m *Marks) drainLeaf(leaf uint32, visit func(index uint32)) {
	if !m.set.Has(leaf * slotsPerLeaf) {
		return
	}
	for marks := m.leaves.At(leaf).Swap(0); marks != 0; marks &= marks - 1 {
		if index := leaf*slotsPerLeaf + lowestBit(marks); m.set.Has(index) {
			visit(index)
		}
	}
}

// Next returns the first marked slot at or after from, going round the end.
func (m *Marks) Next(from uint32) (index uint32, found bool) {
	if !m.Any() {
		return 0, false
	}
	if index, found = m.firstFrom(from); found || from == 0 {
		return index, found
	}
	return m.firstFrom(0)
}

func (m *Marks) firstFrom(from uint32) (index uint32, found bool) {
	for extent := m.set.Extent(); from < extent; {
		leaf := from / slotsPerLeaf
		summary := m.mids.At(from/slotsPerMid).Load() >> (leaf % 64)
		if summary == 0 {
			from = (from/slotsPerMid + 1) * slotsPerMid
		} else if summary&1 == 0 {
			from = (leaf + lowestBit(summary)) * slotsPerLeaf
		} else if marks := m.leaves.At(leaf).Load() >> (from % 64); marks == 0 {
			pause.At("marks.next.passed")
			from = (leaf + 1) * slotsPerLeaf
		} else {
			index = from + lowestBit(marks)
			return index, m.set.Has(index)
		}
	}
	return 0, false
}

// TakeNext unmarks and returns the slot that Next finds.
func (m *Marks) TakeNext(from uint32) (index uint32, found bool) {
	for {
		if index, found = m.Next(from); !found || m.Remove(index) {
			return index, found
		}
	}
}

func lowestBit(word uint64) uint32 { return uint32(bits.TrailingZeros64(word)) }
