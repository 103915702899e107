package block

// The runtime's source promises to keep these two functions for callers outside it. Between
// them the stack must not grow, so it does not move either, which makes unsafe sound here.

import (
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/stall"
)

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// fewSleepers allows for the one that each attachment to a segment has.
const fewSleepers = 4

var sleepers atomic.Int32 // in Futex

// Futex is futex(2), for a wait.
func Futex(word *atomic.Uint32, op, expect uintptr, timeout *unix.Timespec, mask uintptr) syscall.Errno {
	defer sleepers.Add(-1)
	// The runtime gives its only processor to another thread, work or none, which would
	// double the cost of a lone sleeper's wake.
	if sleepers.Add(1) <= fewSleepers && runtime.GOMAXPROCS(0) == 1 {
		return keepAndWait(word, op, expect, timeout, mask)
	}
	return handOverAndWait(word, op, expect, timeout, mask)
}

func keepAndWait(word *atomic.Uint32, op, expect uintptr, timeout *unix.Timespec, mask uintptr) syscall.Errno {
	stall.Short.Bound()
	_, _, errno := syscall.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, expect, uintptr(unsafe.Pointer(timeout)), 0, mask)
	return errno
}

//go:nosplit
//go:norace
func handOverAndWait(word *atomic.Uint32, op, expect uintptr, timeout *unix.Timespec, mask uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, expect, uintptr(unsafe.Pointer(timeout)), 0, mask)
	exitsyscall()
	return errno
}

// Lock is fcntl(2) with F_OFD_SETLKW.
//
//go:nosplit
//go:norace
func Lock(fd uintptr, lock *unix.Flock_t) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_FCNTL, fd, unix.F_OFD_SETLKW, uintptr(unsafe.Pointer(lock)), 0, 0, 0)
	exitsyscall()
	return errno
}

// Watch is a futex wait that keeps the processor. It is for a thread that sleeps for a crowd of
// goroutines, and is soon woken: to hand over would then cost more context switches than the wake.
// The word must not be on a stack. Watch may return for no reason.
func Watch(word *atomic.Uint32, expect uint32, private bool) error {
	const opWait, flagPrivate = 0, 128
	op := uintptr(opWait)
	if private {
		op |= flagPrivate
	}
	errno := keepAndWait(word, op, uintptr(expect), nil, 0)
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return os.NewSyscallError("futex wait", errno)
}
