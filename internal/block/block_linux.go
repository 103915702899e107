package block

// The runtime's source promises to keep these two functions for callers outside it. Between
// them the stack must not grow, so it does not move either, which makes unsafe sound here.

import (
	"os"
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

// Futex is futex(2), for a wait.
//
//go:nosplit
//go:norace
func Futex(word *atomic.Uint32, op, expect uintptr, timeout *unix.Timespec, mask uintptr) syscall.Errno {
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
	stall.Short.Bound()
	_, _, errno := syscall.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, uintptr(expect), 0, 0, 0)
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return os.NewSyscallError("futex wait", errno)
}
