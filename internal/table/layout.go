package table

import (
	"fmt"
	"reflect"
	"sync/atomic"
)

// CacheLine is the alignment of every part in a segment.
const CacheLine = 64

// A Layout hands a protocol its state, part by part, zeroed at first. The same
// function of a Layout measures the state and places it.
type Layout struct {
	space *Space
	*region
}

type region struct {
	mem  []byte // nil on the heap, and while measuring
	size int
	err  error
}

// Size returns the bytes that place needs in a segment. The error says if a
// part cannot lie in one.
func Size(slots int, place func(*Layout)) (int, error) {
	l := Layout{InSegment(min(max(slots, 0), MaxSlots)), new(region)}
	place(&l)
	return l.size, l.err
}

// Lay gives place its parts. In a segment they lie in mem, which has the
// length that Size returned. Elsewhere mem is nil, and the parts are new.
func (s *Space) Lay(mem []byte, place func(*Layout)) { place(&Layout{s, &region{mem: mem}}) }

// Grows reports whether the slots come and go with the callers.
func (l *Layout) Grows() bool { return l.space.storage == inPages }

// Slots returns how many slots a Space of fixed size has.
func (l *Layout) Slots() uint32 { return l.space.slots }

// WithSlots returns a view of l whose tables are for n things other than the set's slots.
func (l *Layout) WithSlots(n int) *Layout {
	space := OnHeap(n)
	if l.Shared() {
		space = InSegment(n)
	}
	space.extent = new(atomic.Uint32) // all are in use, so it need not be shared
	space.extent.Store(uint32(n))
	return &Layout{space, l.region}
}

// Shared reports whether other processes will see the parts.
func (l *Layout) Shared() bool { return l.space.storage == inSegment }

// Place returns a T. It is nil while measuring.
func Place[T any](l *Layout) *T {
	if part := PlaceSlice[T](l, 1); part != nil {
		return &part[0]
	}
	return nil
}

// MaxProcesses is how many processes can share a table.
const MaxProcesses = 1024

// PlacePerProcess returns a T for each value of segment.Process.Index.
func PlacePerProcess[T any](l *Layout) []T {
	if l.Shared() {
		return PlaceSlice[T](l, MaxProcesses)
	}
	return PlaceSlice[T](l, 1)
}

// PlacePerSlot returns as many of T as a Space of fixed size has slots.
func PlacePerSlot[T any](l *Layout) []T { return PlaceSlice[T](l, l.space.slots) }

// PlaceSlice returns n of T. It is nil while measuring.
func PlaceSlice[T any](l *Layout, n uint32) []T {
	if !l.Shared() {
		return onOwnLines[T](int(n))
	}
	start := l.size
	l.size += (int(n)*SizeOf[T]() + CacheLine - 1) &^ (CacheLine - 1)
	if l.mem != nil {
		return OverlaySlice[T](l.mem[start:], int(n))
	}
	if t := reflect.TypeFor[T](); !Plain(t) {
		l.err = fmt.Errorf("values of type %v hold pointers, which cannot cross processes", t)
	}
	return nil
}

// onOwnLines rounds a small part up to whole cache lines, which the allocator then
// aligns. Packed together, a word that is only read would share a line with one
// that is always written.
func onOwnLines[T any](n int) []T {
	const small = 8 * CacheLine
	room := n
	for size := SizeOf[T](); room*size < small && room*size%CacheLine != 0; {
		room++
	}
	return make([]T, n, room)
}

func divideUp(n, by uint32) uint32 { return (n + by - 1) / by }
