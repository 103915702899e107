package procarray

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

const idsPerWord = 64

// An idSet has a bit for each ID. IDs are dense and most transactions are short, so the
// recent words are all there. The few before them that are not empty are listed apart,
// or one forgotten transaction would make every snapshot longer for ever.
type idSet struct {
	old    []oldWord // in rising order, and below first; some may have been emptied
	first  uint64    // the number of recent[0]
	recent []uint64
}

type oldWord struct{ number, bits uint64 }

func (id ID) word() uint64 { return uint64(id) / idsPerWord }
func (id ID) bit() uint64  { return 1 << (id % idsPerWord) }

// find returns the word that has id's bit, or nil if there is none.
func (s *idSet) find(id ID) *uint64 {
	if i := id.word() - s.first; i < uint64(len(s.recent)) {
		return &s.recent[i]
	}
	if id.word() < s.first {
		if i, found := slices.BinarySearchFunc(s.old, id.word(), byNumber); found {
			return &s.old[i].bits
		}
	}
	return nil
}

func byNumber(w oldWord, number uint64) int { return cmp.Compare(w.number, number) }

func (s *idSet) has(id ID) bool {
	word := s.find(id)
	return word != nil && *word&id.bit() != 0
}

// lowest returns the least ID of the set, or orElse if it is empty.
func (s *idSet) lowest(orElse ID) ID {
	for id := range s.all() {
		return id
	}
	return orElse
}

// all yields the IDs in rising order.
func (s *idSet) all() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for i := range len(s.old) + len(s.recent) {
			for w := s.at(i); w.bits != 0; w.bits &= w.bits - 1 {
				if !yield(ID(w.number*idsPerWord) + ID(bits.TrailingZeros64(w.bits))) {
					return
				}
			}
		}
	}
}

func (s *idSet) at(i int) oldWord {
	if i < len(s.old) {
		return s.old[i]
	}
	i -= len(s.old)
	return oldWord{s.first + uint64(i), s.recent[i]}
}
