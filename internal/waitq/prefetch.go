package waitq

// This file starts what a sleeping goroutine will need on its way into the cache.
//
// With thousands of waiters, most of a wake is the misses that its goroutine takes, one
// after another, as it returns through its frames. A goroutine that runs just before it
// can have them all fetched at once, and meanwhile do its own work.
//
// Its use of unsafe is sound because an Address is only ever given to a prefetch
// instruction, which cannot fault. If the memory has moved or gone, the hint is wasted.

import (
	"context"
	"unsafe"
)

// An Address keeps nothing alive. The zero Address is nowhere.
type Address uintptr

const cacheLine = 64

// FetchDistance is how many turns ahead a short loop should fetch.
const FetchDistance = 5

// AddressOf returns the address of what p points to, which may be nil.
func AddressOf[T any](p *T) Address { return Address(unsafe.Pointer(p)) }

// AddressOfBytes returns the address of b's array.
func AddressOfBytes(b []byte) Address { return AddressOf(unsafe.SliceData(b)) }

// AddressOfChannel returns the address of the runtime's record of c.
func AddressOfChannel(c chan struct{}) Address { return *(*Address)(unsafe.Pointer(&c)) }

// addressOfContext returns the address of the value behind ctx.
func addressOfContext(ctx context.Context) Address { return (*[2]Address)(unsafe.Pointer(&ctx))[1] }

// StackLines is how many lines from Stack cover the frames of a sleep, and of a few callers.
const StackLines = 12

// Stack returns an address a little deeper than the caller's frame.
func Stack() Address {
	var marker byte
	return AddressOf(&marker) - 4*cacheLine
}

// Fetch asks for some cache lines from a on, and does not wait for them.
func (a Address) Fetch(lines int) {
	if a != 0 {
		fetch(uintptr(a), lines)
	}
}
