package table

import (
	"iter"
	"math/bits"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// Marks is a set of slots: who waits for a lock, a group or a signal, or which
// are free.
//
// It is a bitmap rather than a linked list because every change is then one
// atomic step. A waiter can leave at any time, and a process that is stopped
// or killed part-way leaves nothing half-linked.
//
// Two levels of summary make an empty set one load. Add sets bits from the
// leaf up and Drain clears them from the top down, so a marked slot can always
// be reached from the top or is about to be met by a Drain. Remove leaves the
// summaries alone; the next search prunes them.
type Marks struct {
	top    *summary // bit b covers mids b, b+32, ...
	mids   Table[summary]
	leaves Table[atomic.Uint64]
}

const (
	slotsPerLeaf = 64
	slotsPerMid  = fanout * slotsPerLeaf
)

// Place lays the marks out.
func (m *Marks) Place(l *Layout) {
	m.top = Place[summary](l)
	m.mids.PlaceEvery(l, slotsPerMid)
	m.leaves.PlaceEvery(l, slotsPerLeaf)
}

// PlaceFixed lays out marks for n things other than slots.
func (m *Marks) PlaceFixed(l *Layout, n int) { m.Place(l.WithSlots(n)) }

// Any is false only if there is nothing for Drain or Next to find.
func (m *Marks) Any() bool { return uint32(m.top.word.Load()) != 0 }

// Add marks a slot, and reports whether it found it unmarked.
func (m *Marks) Add(index uint32) bool { return m.addToLeaf(index/slotsPerLeaf, slotBit(index)) }

// Fill marks every slot of a Space of fixed size.
func (m *Marks) Fill() {
	for leaf := range m.leaves.room() {
		m.addToLeaf(leaf, m.slotsOf(leaf))
	}
}

func (m *Marks) addToLeaf(leaf uint32, marks uint64) (added bool) {
	if word := m.leaves.At(leaf); word.Load()&marks != marks {
		word.Or(marks)
		added = true
	}
	hook.At("marks.add.leaf")
	m.mids.At(leaf / fanout).include(leaf)
	m.top.include(leaf / fanout)
	return added
}

// Remove unmarks a slot, and reports whether it was marked.
func (m *Marks) Remove(index uint32) bool {
	return m.Has(index) && m.leaves.At(index/slotsPerLeaf).And(^slotBit(index))&slotBit(index) != 0
}

// Has reports whether a slot is marked.
func (m *Marks) Has(index uint32) bool {
	return m.leaves.At(index/slotsPerLeaf).Load()&slotBit(index) != 0
}

// HasRun reports whether a run has RunSlots marked slots, which a short last run never has.
func (m *Marks) HasRun(run uint32) bool { return m.marksOf(run) == 1<<RunSlots-1 }

// All yields the marked slots, and changes nothing.
func (m *Marks) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for leaf := range m.leaves.Len() {
			for marks := m.marksOf(leaf); marks != 0; marks &= marks - 1 {
				if !yield(leaf*slotsPerLeaf + lowestBit(marks)) {
					return
				}
			}
		}
	}
}

// Drain unmarks every slot and visits it. It takes each leaf once, so it does
// not chase slots that are marked again.
func (m *Marks) Drain(visit func(index uint32)) {
	if !m.Any() {
		return
	}
	top := m.top.takeChildren()
	hook.At("marks.drain.top")
	// The length is read only now, so that it covers whoever had set top.
	for base, end := uint32(0), m.mids.Len(); base < end; base += fanout {
		for mids := top; mids != 0 && base+lowestBit(mids) < end; mids &= mids - 1 {
			mid := base + lowestBit(mids)
			for leaves := m.mids.At(mid).takeChildren(); leaves != 0; leaves &= leaves - 1 {
				m.drainLeaf(mid*fanout+lowestBit(leaves), visit)
			}
		}
	}
}

// DrainLeaves is Drain for a repair: it ignores the summaries, which a dead
// Drain may have cleared.
func (m *Marks) DrainLeaves(visit func(index uint32)) {
	for leaf := range m.leaves.Len() {
		if m.leaves.At(leaf).Load() != 0 {
			m.drainLeaf(leaf, visit)
		}
	}
}

func (m *Marks) drainLeaf(leaf uint32, visit func(index uint32)) {
	for marks := m.leaves.At(leaf).Swap(0) & m.slotsOf(leaf); marks != 0; marks &= marks - 1 {
		visit(leaf*slotsPerLeaf + lowestBit(marks))
	}
}

// Next returns the first marked slot at or after from, going round the end. It
// can miss a slot that is marked meanwhile.
func (m *Marks) Next(from uint32) (index uint32, found bool) {
	if !m.Any() {
		return 0, false
	}
	if index, found = m.firstFrom(from); !found && from != 0 {
		index, found = m.firstFrom(0)
	}
	if !found {
		for mids := m.top.children(); mids != 0; mids &= mids - 1 {
			m.pruneTop(lowestBit(mids))
		}
	}
	return index, found
}

func (m *Marks) firstFrom(from uint32) (index uint32, found bool) {
	for end := m.mids.room() * slotsPerMid; from < end; {
		mid, leaf := from/slotsPerMid, from/slotsPerLeaf
		if skip := emptyFrom(m.top, mid); skip != 0 {
			from = (mid + skip) * slotsPerMid
		} else if skip := emptyFrom(m.mids.At(mid), leaf); skip != 0 {
			from = (leaf + skip) * slotsPerLeaf
		} else if marks := m.marksOf(leaf); marks>>(from%slotsPerLeaf) != 0 {
			return from + lowestBit(marks>>(from%slotsPerLeaf)), true
		} else {
			if marks == 0 {
				m.pruneLeaf(leaf)
			}
			hook.At("marks.next.passed")
			from = (leaf + 1) * slotsPerLeaf
		}
	}
	return 0, false
}

// emptyFrom counts the empty children of s from child to the next that is not,
// or to the last.
func emptyFrom(s *summary, child uint32) uint32 {
	const pastTheLast = 1 << fanout
	return lowestBit((s.children() | pastTheLast) >> (child % fanout))
}

func (m *Marks) pruneLeaf(leaf uint32) {
	mid := m.mids.At(leaf / fanout)
	mid.prune(leaf, func() bool { return m.marksOf(leaf) == 0 })
	if mid.children() == 0 {
		m.pruneTop(leaf / fanout)
	}
}

func (m *Marks) pruneTop(mid uint32) {
	m.top.prune(mid, func() bool {
		for mid := mid % fanout; mid < m.mids.room(); mid += fanout {
			if m.mids.At(mid).children() != 0 {
				return false
			}
		}
		return true
	})
}

func (m *Marks) marksOf(leaf uint32) uint64 { return m.leaves.At(leaf).Load() & m.slotsOf(leaf) }

// slotsOf returns the bits of a leaf that stand for slots. Damage can set others.
func (m *Marks) slotsOf(leaf uint32) uint64 {
	slots := m.leaves.space.slots
	return 1<<(slots-min(leaf*slotsPerLeaf, slots)) - 1 // a shift of 64 or more gives all ones
}

func slotBit(index uint32) uint64 { return 1 << (index % slotsPerLeaf) }

func lowestBit(word uint64) uint32 { return uint32(bits.TrailingZeros64(word)) }
