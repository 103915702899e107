package shm

import (
	"fmt"
	"reflect"

	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/overlay"
)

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
	case !overlay.Plain(t):
		return nil, fmt.Errorf("shm: region %q: values of type %v hold pointers, which cannot cross processes", name, t)
	case t.Size() == 0 || n < 1 || n > MaxSize/int(t.Size()):
		return nil, fmt.Errorf("shm: region %q: %d values of %d bytes is outside 1 to %d bytes", name, n, t.Size(), MaxSize)
	}
	mem, err := attachment{seg}.Region(glance.Label{Name: name, Kind: kind.Kind{Family: kind.View, Type: overlay.Shape(t)}}, n*int(t.Size()))
	if err != nil {
		return nil, err
	}
	return overlay.Slice[T](mem, n), nil
}

// SizeOf returns the segment space that [Slice] needs for n values of T, or [Value]
// if n is 1. Past [MaxSize] it returns a size that no segment can have.
func SizeOf[T any](n int) int {
	size := overlay.Size[T]()
	if size != 0 && n > MaxSize/size {
		return MaxSize + 1
	}
	return roundUp(max(n, 0) * size)
}
