package table

import (
	"reflect"
	"sync/atomic"
	"testing"
	"unsafe"
)

func TestShortOrMisalignedMemoryDoesNotFit(t *testing.T) {
	mem := make([]byte, 64)
	mem = mem[-uintptr(unsafe.Pointer(&mem[0]))%8:][:16]
	if !Fits[uint64](mem, 2) || Fits[uint64](mem, 3) || Fits[uint64](mem[4:], 1) || Fits[uint64](nil, 1) {
		t.Error("Fits is wrong")
	}
	defer func() {
		if recover() == nil {
			t.Error("viewed 7 bytes as 8")
		}
	}()
	Overlay[uint64](mem[:7])
}

func TestLowHalf(t *testing.T) {
	var word atomic.Uint64
	word.Store(1<<32 | 2)
	if got := LowHalf(&word).Load(); got != 2 {
		t.Errorf("got %d, want 2", got)
	}
}

func TestOnlyPointerFreeTypesArePlain(t *testing.T) {
	for value, want := range map[reflect.Type]bool{
		reflect.TypeFor[bool]():                      true,
		reflect.TypeFor[[2]struct{ a, b float64 }](): true,
		reflect.TypeFor[string]():                    false,
		reflect.TypeFor[[]byte]():                    false,
		reflect.TypeFor[error]():                     false,
		reflect.TypeFor[unsafe.Pointer]():            false,
		reflect.TypeFor[[2]struct{ p *int }]():       false,
	} {
		if Plain(value) != want {
			t.Errorf("Plain(%v) is not %v", value, want)
		}
	}
}
