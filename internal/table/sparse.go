package table

// A scan of a table in a segment should cost what is in use now, not what has ever been. So a
// Sparse table has a bitmap with a bit for each run of slots, and its scans visit only the runs
// whose bits are set.
//
// A slot's owner sets the bit, with Use, before it writes its element. Prune clears the bit once
// no slot of the run has an owner or anything left in its element. Either Prune sees the owner,
// or the owner's Use keeps it from clearing the bit; see summary.

import "iter"

// RunSlots is how many slots share a bit of a Runs, and a word of a Marks.
const RunSlots = slotsPerLeaf

// Runs is the set of runs in which a table may have elements that matter. Outside a segment
// nothing is repaired, so it is empty and takes no room.
type Runs struct{ words []summary }

// Has reports whether a run is in the set.
func (r *Runs) Has(run uint32) bool {
	return int(run/fanout) < len(r.words) && r.words[run/fanout].children()&childBit(run) != 0
}

// All yields the runs in the set.
func (r *Runs) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i := range r.words {
			for runs := r.words[i].children(); runs != 0; runs &= runs - 1 {
				if !yield(uint32(i)*fanout + lowestBit(runs)) {
					return
				}
			}
		}
	}
}

// Prune takes a run out of the set if unused reports true, unless a Use comes meanwhile.
// unused must find that the slots have no owners before it reads their elements.
func (r *Runs) Prune(run uint32, unused func() bool) {
	if r.Has(run) {
		r.words[run/fanout].prune(run, unused)
	}
}

// A Sparse is a Table whose scans pass over the runs of slots that are not in use.
type Sparse[T any] struct {
	Table[T]
	Runs Runs
}

// Place lays out an element for each slot.
func (t *Sparse[T]) Place(l *Layout) {
	if t.Table.Place(l); l.Shared() {
		t.Runs.words = PlaceSlice[summary](l, divideUp(l.space.slots, slotsPerMid))
	}
}

// Use is At for the owner of slot i, who must call it before it first writes the element.
// It only reads, unless the run has been pruned since its last use.
func (t *Sparse[T]) Use(i uint32) *T {
	if word := int(i / slotsPerMid); word < len(t.Runs.words) {
		t.Runs.words[word].include(i / RunSlots)
	}
	return t.At(i)
}

// All yields every element that may be in use.
func (t *Sparse[T]) All() iter.Seq2[uint32, *T] {
	return func(yield func(uint32, *T) bool) {
		if t.Runs.words == nil {
			t.Table.All()(yield)
			return
		}
		for run := range t.Runs.All() {
			for i := run * RunSlots; i < min((run+1)*RunSlots, t.Len()); i++ {
				if !yield(i, t.At(i)) {
					return
				}
			}
		}
	}
}
