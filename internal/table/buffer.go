package table

import (
	"slices"
	"weak"
)

// A Buffer is a slice that is emptied and filled again without allocating. While
// empty it holds a large array only weakly, so one crowd does not cost for ever.
type Buffer[T any] struct {
	// Items is what has been appended since Reset.
	Items []T

	small []T  // set aside while Items is in large
	large *[]T // nil while Items is small
	spare weak.Pointer[[]T]
}

const smallBytes = 8 << 10

// Append adds one item.
func (b *Buffer[T]) Append(item T) {
	if len(b.Items) == cap(b.Items) {
		b.Grow(1)
	}
	b.Items = append(b.Items, item)
}

// Extend adds an item, which is zero unless Truncate left it, and returns it. For a large T that is quicker than Append.
func (b *Buffer[T]) Extend() *T {
	n := len(b.Items)
	if n == cap(b.Items) {
		b.Grow(1)
	}
	b.Items = b.Items[:n+1]
	return &b.Items[n]
}

// AppendAll adds items.
func (b *Buffer[T]) AppendAll(items []T) {
	if len(items) > cap(b.Items)-len(b.Items) {
		b.Grow(len(items))
	}
	b.Items = append(b.Items, items...)
}

// Grow makes room for n more items.
func (b *Buffer[T]) Grow(n int) {
	if need := len(b.Items) + n; b.large == nil && need > cap(b.Items) && need*SizeOf[T]() > smallBytes {
		if b.large = b.spare.Value(); b.large == nil {
			b.large = new([]T)
			b.spare = weak.Make(b.large)
		}
		b.small, b.Items = b.Items, append(*b.large, b.Items...)
		clear(b.small)
	}
	b.Items = slices.Grow(b.Items, n)
}

// Shrink is for a buffer that may never be empty. It moves the items out of an array that is far too large.
func (b *Buffer[T]) Shrink() {
	const alwaysKept = 512 << 10
	if items := b.Items; cap(items) > 8*len(items) && cap(items)*SizeOf[T]() > alwaysKept {
		*b = Buffer[T]{}
		b.AppendAll(items)
	}
}

// Reset empties the buffer, and lets the collector have what its items point to.
func (b *Buffer[T]) Reset() {
	clear(b.Items)
	b.Truncate()
}

// Truncate is Reset, but leaves the items in memory, where Extend may find them.
func (b *Buffer[T]) Truncate() {
	b.Items = b.Items[:0]
	if b.large != nil {
		*b.large, b.Items, b.large = b.Items, b.small[:0], nil
	}
}

// A List has room for an element for each slot, in an order of its owner's
// choosing. Unlike a Table's, its elements may move: it needs a lock.
type List[T any] struct {
	fixed []T
	grown *Buffer[T] // nil if the list is fixed
}

// Place lays the list out.
func (l *List[T]) Place(layout *Layout) {
	if layout.Grows() {
		l.grown = new(Buffer[T])
	} else {
		l.fixed = PlacePerSlot[T](layout)
	}
}

// First returns the first n elements, or none if there are not that many slots.
// The slice is good until the next call.
func (l *List[T]) First(n uint32) []T {
	if int(n) <= len(l.fixed) {
		return l.fixed[:n]
	}
	if l.grown == nil {
		return nil
	}
	if missing := int(n) - len(l.grown.Items); missing > 0 {
		l.grown.Grow(missing)
		l.grown.Items = l.grown.Items[:n]
	}
	return l.grown.Items[:n]
}

// Discard says that no element is needed any more.
func (l *List[T]) Discard() {
	if l.grown != nil {
		l.grown.Reset()
	}
}
