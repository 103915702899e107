package futex

// The uses of unsafe here are sound because each pointer becomes an integer
// inside the system call's argument list, which keeps it alive and in place
// until the call returns.

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/block"
)

const (
	opWait       = 0
	opWaitBitset = 9
	opWakeBitset = 10
	flagPrivate  = 128
)

func (s Scope) flag() uintptr {
	if s == Private {
		return flagPrivate
	}
	return 0
}

func wait(word *atomic.Uint32, expect uint32, scope Scope, deadline time.Time, mask uint32) error {
	escape(word)
	op := uintptr(opWaitBitset)
	var timeout *unix.Timespec
	if !deadline.IsZero() {
		// Until saturates at about 292 years, which a Timespec holds.
		ts := unix.NsecToTimespec(int64(max(time.Until(deadline), 0)))
		timeout = &ts
		if mask == AnyBits {
			op = opWait // takes a span, which saves reading the kernel's clock
		} else if err := addMonotonicNow(timeout); err != nil {
			return err
		}
	}
	errno := block.Futex(word, op|scope.flag(), uintptr(expect), timeout, uintptr(mask))
	switch errno {
	case 0:
		return nil
	case unix.EAGAIN:
		return ErrValueChanged
	case unix.ETIMEDOUT:
		return ErrTimeout
	case unix.EINTR:
		return ErrInterrupted
	case unix.EFAULT:
		return ErrFault
	}
	return os.NewSyscallError("futex wait", errno)
}

// addMonotonicNow turns a span into an instant. It adds field by field, since
// the sum in nanoseconds could overflow.
func addMonotonicNow(ts *unix.Timespec) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return os.NewSyscallError("clock_gettime", err)
	}
	nsec := ts.Nsec + now.Nsec
	ts.Sec += now.Sec + nsec/1e9
	ts.Nsec = nsec % 1e9
	return nil
}

func wake(word *atomic.Uint32, n int, scope Scope, mask uint32) (int, error) {
	escape(word)
	var woken uintptr
	var errno unix.Errno
	op := opWakeBitset | scope.flag()
	if n == 1 {
		// One wake is too short to be worth telling the scheduler about. A
		// crowd is not: a raw call would hold up the garbage collector.
		woken, _, errno = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, 1, 0, 0, uintptr(mask))
	} else {
		woken, _, errno = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, uintptr(n), 0, 0, uintptr(mask))
	}
	switch errno {
	case 0:
		return int(woken), nil
	case unix.EFAULT:
		return 0, ErrFault
	}
	return 0, os.NewSyscallError("futex wake", errno)
}

// escape makes the compiler put word on the heap. On a stack it would move
// whenever the stack grew, and the kernel would take it for another word.
func escape(word *atomic.Uint32) {
	if sink.enabled {
		sink.word = word
	}
}

// sink is never enabled, but the compiler cannot know that.
var sink struct {
	enabled bool
	word    *atomic.Uint32
}
