//go:build linux

package main

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A latch stands for code that you already have, in any language: a word with a
// protocol of its own, slept on through futex(2). It knows nothing of wakeup.
type latch struct{ word atomic.Uint32 }

const (
	open = iota
	shut
)

// futexWaitPrivate is FUTEX_WAIT | FUTEX_PRIVATE_FLAG.
const futexWaitPrivate = 128

func (l *latch) wait() {
	for l.word.Load() == shut {
		// Whatever ends the sleep, the word decides. The conversion is sound
		// because it is made in the call, which keeps the word in place.
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&l.word)), futexWaitPrivate, shut, 0, 0, 0)
	}
}
