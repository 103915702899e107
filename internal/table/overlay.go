package table

// This file views mapped bytes as Go values.
//
// Its use of unsafe is sound because each view is checked for length and
// alignment, and callers use only types without pointers (see Plain), which
// the collector need not know about.

import (
	"encoding/binary"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A 32-bit target fails here: shared layouts and atomics assume 64 bits.
const _ = unsafe.Sizeof(uintptr(0)) - 8

// SizeOf returns the bytes that one T takes.
func SizeOf[T any]() int {
	var v *T // a large T would be made on the heap
	return int(unsafe.Sizeof(*v))
}

// Fits reports whether mem is long enough, and aligned, for n values of T.
func Fits[T any](mem []byte, n int) bool {
	var v *T
	start := uintptr(unsafe.Pointer(unsafe.SliceData(mem)))
	return len(mem) >= n*SizeOf[T]() && start%unsafe.Alignof(*v) == 0
}

// OverlaySlice views the start of mem as n values of T. It panics unless they fit.
func OverlaySlice[T any](mem []byte, n int) []T {
	if !Fits[T](mem, n) {
		panic("overlay: memory is too short or misaligned")
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem))), n)
}

// Overlay views the start of mem as a T. It panics unless one fits.
func Overlay[T any](mem []byte) *T { return &OverlaySlice[T](mem, 1)[0] }

// LowHalf returns the low 32 bits of word, for the kernel to compare. Go code
// must not read or write through the result. The word may be unmapped, so this
// avoids indexing, whose nil check reads memory.
func LowHalf(word *atomic.Uint64) *atomic.Uint32 {
	offset := 0
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		offset = 4
	}
	return (*atomic.Uint32)(unsafe.Add(unsafe.Pointer(word), offset))
}

// Plain reports whether a value of type t means the same in every process:
// it is made of numbers, booleans, arrays and structs alone.
func Plain(t reflect.Type) bool { return isMadeOf(t, isNumber) }

// PointsToVariables reports whether a copy of a value of type t can change with the original.
func PointsToVariables(t reflect.Type) bool {
	return !isMadeOf(t, func(k reflect.Kind) bool { return isNumber(k) || k == reflect.String })
}

func isNumber(k reflect.Kind) bool { return k >= reflect.Bool && k <= reflect.Complex128 }

func isMadeOf(t reflect.Type, allowed func(reflect.Kind) bool) bool {
	switch t.Kind() {
	case reflect.Array:
		return isMadeOf(t.Elem(), allowed)
	case reflect.Struct:
		for field := range t.Fields() {
			if !isMadeOf(field.Type, allowed) {
				return false
			}
		}
		return true
	}
	return allowed(t.Kind())
}
