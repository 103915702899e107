package park

import (
	"fmt"
	"hash/fnv"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/shm"
)

const cacheLine = 64

// A Layout hands a protocol its state, part by part, zeroed at first. The same
// function of a Layout measures the state, places it in a region, or puts it
// on the heap. Parts must hold no pointers unless they are on the heap.
type Layout struct {
	slots  int    // 0 if the set grows
	shared bool   // parts go in mem, not on the heap
	mem    []byte // nil while measuring
	size   int
}

// Place returns a T that starts a cache line.
func Place[T any](l *Layout) *T {
	if part := placeSlice[T](l, 1); part != nil {
		return &part[0]
	}
	return nil
}

// PlacePerProcess returns a T for each Set.Self().Index().
func PlacePerProcess[T any](l *Layout) []T {
	if l.shared {
		return placeSlice[T](l, shm.MaxProcesses)
	}
	return placeSlice[T](l, 1)
}

// PlaceTable gives t an element for every slotsEach slots.
func PlaceTable[T any](l *Layout, t *Table[T], slotsEach int) {
	t.fixed = placeSlice[T](l, (l.slots+slotsEach-1)/slotsEach)
}

func placeSlice[T any](l *Layout, n int) []T {
	if !l.shared {
		return make([]T, n)
	}
	start := l.size
	l.size += (n*overlay.Size[T]() + cacheLine - 1) &^ (cacheLine - 1)
	if l.mem == nil {
		return nil
	}
	return overlay.Slice[T](l.mem[start:], n)
}

// A Region heads one protocol's state.
type Region struct {
	shape     atomic.Uint64 // what its first opener took it for
	recovered atomic.Uint64 // the departures that have been repaired
}

// Size returns the segment space that place needs for a set of the given size.
func Size(slots int, place func(*Layout)) int {
	l := Layout{slots: max(slots, 0), shared: true}
	Place[Region](&l)
	place(&l)
	return l.size
}

// Carve runs place over the state called name, which it creates if need be.
// Openers must agree on kind and on the set. In ordinary memory every call
// makes new state.
func (set *Set) Carve(name, kind string, place func(*Layout)) (*Region, error) {
	if set.closed.Load() {
		return nil, errs.ErrClosed
	}
	l := Layout{slots: set.capacity, shared: set.seg != nil}
	if l.shared {
		var err error
		if l.mem, err = set.seg.Region(name, Size(l.slots, place)); err != nil {
			return nil, err
		}
	}
	region := Place[Region](&l)
	h := fnv.New64a()
	fmt.Fprintf(h, "%q %q %d", kind, set.name, l.slots)
	shape := h.Sum64() | 1
	if !region.shape.CompareAndSwap(0, shape) && region.shape.Load() != shape {
		return nil, fmt.Errorf("%w: %q is not a %s on the %d slots of set %q", errs.ErrMismatch, name, kind, l.slots, set.name)
	}
	place(&l)
	return region, nil
}

// Shared reports whether the parts go in a segment.
func (l *Layout) Shared() bool { return l.shared }
