// Package table holds a protocol's state: single values, and tables indexed by
// slot. The same declaration puts them in a segment, on the heap at a fixed
// size, or in pages that come and go with the callers, so a protocol never
// learns which it has.
//
// No index can fault. One that a table lacks, read from damaged state or kept
// from a slot that is gone, names a throwaway zero element.
package table

import (
	"slices"
	"sync"
	"sync/atomic"
)

// MaxSlots is the most slots that a Space can have.
const MaxSlots = 1<<24 - 1

// PageSlots is how many slots a paged Space gains or loses at a time.
const PageSlots = 32

type storage uint8

const (
	onHeap storage = iota
	inPages
	inSegment
)

// A Space is the range of slots that the tables of one set cover.
type Space struct {
	storage storage
	slots   uint32
	extent  *atomic.Uint32 // no slot at or above it is in use

	// For pages alone. The first page is always there.
	mu      sync.Mutex
	present []bool
	tables  []pagedTable
}

// A pagedTable follows its Space, which counts in pages of slots.
type pagedTable interface {
	addPage(page uint32)
	dropPage(page uint32)
	keepPages(n uint32)
}

// OnHeap returns a Space of fixed size in ordinary memory. Place it before its tables.
func OnHeap(slots int) *Space { return &Space{storage: onHeap, slots: uint32(slots)} }

// InSegment returns a Space whose tables lie in regions. Place it before its tables.
func InSegment(slots int) *Space { return &Space{storage: inSegment, slots: uint32(slots)} }

// InPages returns a Space in ordinary memory that has only the slots given to Cover.
func InPages() *Space {
	s := &Space{storage: inPages, slots: MaxSlots, extent: new(atomic.Uint32), present: []bool{true}}
	s.extent.Store(PageSlots)
	return s
}

// Place lays out the extent of a Space of fixed size.
func (s *Space) Place(l *Layout) { s.extent = Place[atomic.Uint32](l) }

// Extent returns a bound above every slot that is in use.
func (s *Space) Extent() uint32 { return min(s.extent.Load(), s.slots) }

// Cover brings a slot into use in every table.
func (s *Space) Cover(index uint32) {
	if s.storage != inPages {
		s.raiseExtent(index + 1)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The extent first: whoever finds the page uses it without calling Cover.
	page := index / PageSlots
	s.raiseExtent((page + 1) * PageSlots)
	s.addPage(page)
}

func (s *Space) raiseExtent(to uint32) {
	for extent := s.extent.Load(); extent < to; extent = s.extent.Load() {
		s.extent.CompareAndSwap(extent, to)
	}
}

func (s *Space) addPage(page uint32) {
	if missing := int(page) + 1 - len(s.present); missing > 0 {
		s.present = append(s.present, make([]bool, missing)...)
	}
	if !s.present[page] {
		s.present[page] = true
		for _, t := range s.tables {
			t.addPage(page)
		}
	}
}

func (s *Space) follow(t pagedTable) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables = append(s.tables, t)
	for page, present := range s.present {
		if present {
			t.addPage(uint32(page))
		}
	}
}

// Trim offers retire the first slot of each page but the first, and drops the
// pages that it accepts. Their slots must stay out of use until the next Cover.
// It reports whether it is down to the first page.
func (s *Space) Trim(retire func(first uint32) bool) (minimal bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := uint32(1)
	for page := kept; int(page) < len(s.present); page++ {
		switch {
		case !s.present[page]:
		case retire(page * PageSlots):
			s.present[page] = false
			for _, t := range s.tables {
				t.dropPage(page)
			}
		default:
			kept = page + 1
		}
	}
	if int(kept) < len(s.present) {
		s.extent.Store(kept * PageSlots)
		s.present = slices.Clone(s.present[:kept])
		for _, t := range s.tables {
			t.keepPages(kept)
		}
	}
	return kept == 1
}
