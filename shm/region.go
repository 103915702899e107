package shm

import (
	"fmt"
	"reflect"

	"github.com/wakeup/wakeup/internal/segment"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
)

// Region returns the named part of the segment, creating it if this is the
// first request from any process. A new region is zeroed and aligned to 64
// bytes. Everyone must ask for the same size, or gets [ErrMismatch]. A segment
// has at most 1,024 regions, and they are never freed.
//
// Keep no Go pointers in a region, and do not touch it after Close. [Value] and
// [Slice] give the same bytes a type.
func (s *Segment) Region(name string, size int) ([]byte, error) {
	return s.inside().Region(segment.Label{Name: name}, size)
}

// Value is [Segment.Region] as a T, which must be made of numbers, booleans, arrays
// and structs alone; the integers and Bool of sync/atomic are. Use atomics, or one
// of the primitives, to order what processes do to it.
//
// The first typed view of a region fixes its shape: the name, place and kind of
// every field, though not the names of types. Any other gets [ErrMismatch].
func Value[T any](seg *Segment, name string) (*T, error) {
	values, err := Slice[T](seg, name, 1)
	if err != nil {
		return nil, err
	}
	return &values[0], nil
}

// Slice is [Value] for n values of T. Everyone must ask for the same n.
func Slice[T any](seg *Segment, name string, n int) ([]T, error) {
	t := reflect.TypeFor[T]()
	switch {
	case seg == nil:
		return nil, fmt.Errorf("shm: region %q: nil segment", name)
	case !table.Plain(t):
		return nil, fmt.Errorf("shm: region %q: values of type %v hold pointers, which cannot cross processes", name, t)
	case t.Size() == 0 || n < 1 || n > MaxSize/int(t.Size()):
		return nil, fmt.Errorf("shm: region %q: %d values of %d bytes is outside 1 to %d bytes", name, n, t.Size(), MaxSize)
	}
	mem, err := seg.inside().Region(segment.Label{Name: name, Kind: kind.Kind{Family: kind.View, Type: table.Shape(t)}}, n*int(t.Size()))
	if err != nil {
		return nil, err
	}
	return table.OverlaySlice[T](mem, n), nil
}

// SizeOf returns the segment space that [Slice] needs for n values of T, or [Value]
// if n is 1. Past [MaxSize] it returns a size that no segment can have.
func SizeOf[T any](n int) int {
	size := table.SizeOf[T]()
	if size != 0 && n > MaxSize/size {
		return MaxSize + 1
	}
	return segment.RoundUp(max(n, 0) * size)
}
