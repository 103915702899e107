package park

import (
	"math/bits"
	"sync/atomic"
)

// A Table is an array whose elements never move. It is either fixed, and then
// may lie in a segment, or grows on demand; the zero Table is the second kind.
type Table[T any] struct {
	fixed  []T
	chunks [maxChunks]atomic.Pointer[[]T] // chunk k has firstChunk<<k elements
}

const (
	firstChunkBits = 4
	firstChunk     = 1 << firstChunkBits
	maxChunks      = slotBits - firstChunkBits + 1
)

// At returns element i. An index read from shared state must pass Set.Has first.
func (t *Table[T]) At(i uint32) *T {
	if int(i) < len(t.fixed) {
		return &t.fixed[i]
	}
	return t.grown(i)
}

// allocated yields the elements that a growing table has room for so far.
func (t *Table[T]) allocated(yield func(*T) bool) {
	for k := range t.chunks {
		chunk := t.chunks[k].Load()
		for i := 0; chunk != nil && i < len(*chunk); i++ {
			if !yield(&(*chunk)[i]) {
				return
			}
		}
	}
}

func (t *Table[T]) grown(i uint32) *T {
	i += firstChunk
	k := bits.Len32(i) - 1 - firstChunkBits
	chunk := t.chunks[k].Load()
	if chunk == nil {
		fresh := make([]T, firstChunk<<k)
		t.chunks[k].CompareAndSwap(nil, &fresh)
		chunk = t.chunks[k].Load()
	}
	return &(*chunk)[i-firstChunk<<k]
}
