package table

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

// A summary says which of 32 children may hold a mark.
//
//	bits 33-63  how often it has been doubted, so that no two doubts look alike
//	bit     32  doubted: someone wants to clear the bit of a child that looks empty
//	bits  0-31  the children
//
// Clearing a bit and then looking at the child again would hide a new mark in
// between, for as long as the clearer is stopped. So the clearer raises a doubt,
// looks, and clears only if the doubt still stands; and whoever marks a child
// lifts the doubt. Either the clearer sees the mark, or the marker sees the doubt.
type summary struct{ word atomic.Uint64 }

const (
	fanout    = 32
	childBits = 1<<fanout - 1
	doubted   = 1 << 32
	oneDoubt  = 1 << 33
)

func childBit(child uint32) uint64 { return 1 << (child % fanout) }

func (s *summary) children() uint64 { return s.word.Load() & childBits }

func (s *summary) takeChildren() uint64 { return s.word.And(^uint64(childBits)) & childBits }

// include comes after the child is marked. It leaves the cache line shared if
// there is nothing to change.
func (s *summary) include(child uint32) {
	bit := childBit(child)
	for w := s.word.Load(); w&(bit|doubted) != bit; w = s.word.Load() {
		s.word.CompareAndSwap(w, w&^doubted|bit)
	}
}

// prune clears a child's bit if the child is empty and nobody interferes.
func (s *summary) prune(child uint32, empty func() bool) {
	w := s.word.Load()
	if w&doubted == 0 {
		doubt := (w + oneDoubt) | doubted
		if !s.word.CompareAndSwap(w, doubt) {
			return
		}
		w = doubt
	}
	if empty() {
		hook.At("marks.prune.empty")
		s.word.CompareAndSwap(w, w&^(childBit(child)|doubted))
	}
}
