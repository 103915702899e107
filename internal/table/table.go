package table

import (
	"iter"
	"sync/atomic"
)

// A Table has an element for each slot, or for each few. An element does not
// move while its slot is in use.
type Table[T any] struct {
	front     []T                          // the whole of a fixed table, or the first page
	pages     atomic.Pointer[directory[T]] // replaced whole, under the space's lock
	space     *Space
	slotsEach uint32
}

type directory[T any] []atomic.Pointer[[PageSlots]T]

// Place lays out an element for each slot.
func (t *Table[T]) Place(l *Layout) { t.PlaceEvery(l, 1) }

// PlaceEvery lays out an element for every slotsEach slots.
func (t *Table[T]) PlaceEvery(l *Layout, slotsEach uint32) {
	t.space, t.slotsEach = l.space, slotsEach
	if l.space.storage != inPages {
		t.front = PlaceSlice[T](l, divideUp(l.space.slots, slotsEach))
		return
	}
	t.front = make([]T, PageSlots)
	l.space.follow(t)
}

// At returns element i, or a throwaway one if the table has none.
func (t *Table[T]) At(i uint32) *T {
	if int(i) < len(t.front) {
		return &t.front[i]
	}
	return t.paged(i, true)
}

// Find returns element i, or nil if the table has none.
func (t *Table[T]) Find(i uint32) *T {
	if int(i) < len(t.front) {
		return &t.front[i]
	}
	return t.paged(i, false)
}

func (t *Table[T]) paged(i uint32, orThrowaway bool) *T {
	if pages := t.directory(); int(i/PageSlots) < len(pages) {
		if page := pages[i/PageSlots].Load(); page != nil {
			return &page[i%PageSlots]
		}
	}
	if orThrowaway {
		return new(T)
	}
	return nil
}

// Len returns a bound above every element that is in use.
func (t *Table[T]) Len() uint32 { return divideUp(t.space.Extent(), t.slotsEach) }

// All yields every element that may be in use.
func (t *Table[T]) All() iter.Seq2[uint32, *T] {
	return func(yield func(uint32, *T) bool) {
		for i, n := uint32(0), t.Len(); i < n; i++ {
			if element := t.Find(i); element == nil {
				i |= PageSlots - 1
			} else if !yield(i, element) {
				return
			}
		}
	}
}

// Forget lets the collector have what element i points to. In a segment it
// points to nothing, and keeps its value.
func (t *Table[T]) Forget(i uint32) {
	if t.space.storage != inSegment {
		var none T
		*t.At(i) = none
	}
}

// room is Len, but counts all of a fixed table.
func (t *Table[T]) room() uint32 {
	if t.space.storage == inPages {
		return t.Len()
	}
	return uint32(len(t.front))
}

func (t *Table[T]) directory() directory[T] {
	if pages := t.pages.Load(); pages != nil {
		return *pages
	}
	return nil
}

func (t *Table[T]) addPage(page uint32) {
	if page /= t.slotsEach; page == 0 {
		return
	}
	if have := len(t.directory()); int(page) >= have {
		t.resize(max(int(page)+1, 2*have))
	}
	if entry := &t.directory()[page]; entry.Load() == nil {
		entry.Store(new([PageSlots]T))
	}
}

// dropPage leaves a page that serves other slots too for keepPages.
func (t *Table[T]) dropPage(page uint32) {
	if t.slotsEach == 1 {
		t.directory()[page].Store(nil)
	}
}

func (t *Table[T]) keepPages(n uint32) {
	if n := int(divideUp(n, t.slotsEach)); n < len(t.directory()) {
		t.resize(n)
	}
}

func (t *Table[T]) resize(n int) {
	old, pages := t.directory(), make(directory[T], n)
	for i := range min(n, len(old)) {
		pages[i].Store(old[i].Load())
	}
	t.pages.Store(&pages)
}
