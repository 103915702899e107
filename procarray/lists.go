package procarray

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/table"
)

// A list is an array that the lock's holder changes while snapshots read it. So where it
// grows, a new array takes the place of the old in one store.
type list[T any] struct {
	array atomic.Pointer[[]T]
	fixed []T // the first array, and unless it grows the only one
	grows bool
}

// place makes room for n elements for each slot.
func (l *list[T]) place(layout *table.Layout, n uint32) {
	if l.grows = layout.Grows(); !l.grows {
		l.fixed = table.PlaceSlice[T](layout, n*layout.Slots())
	}
	l.array.Store(&l.fixed)
}

// first returns the first n elements, or none if there is no room for so many. It needs the
// lock, and unless they have been asked for before, needs it exclusively.
func (l *list[T]) first(n uint32) []T {
	array := *l.array.Load()
	if int(n) <= len(array) {
		return array[:n]
	}
	if !l.grows {
		return nil
	}
	grown := make([]T, 2*n)
	copy(grown, array)
	l.array.Store(&grown)
	return grown[:n]
}

// discard says that no element is needed, so that one crowd does not cost for ever.
func (l *list[T]) discard() {
	const alwaysKept = 1 << 10
	if l.grows && len(*l.array.Load()) > alwaysKept {
		l.array.Store(new([]T))
	}
}

// peek returns elements from up to to, or as many as there are. It needs no lock.
func (l *list[T]) peek(from, to uint32) []T {
	array := *l.array.Load()
	end := min(int(to), len(array))
	return array[min(int(from), end):end]
}
