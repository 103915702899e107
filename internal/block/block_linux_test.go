package block

import (
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The collections stop the world, and would shrink the stack, while the call has a pointer into it.
func TestFutexSleepsThroughCollections(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const privateWait, privateWake = 128, 129
	word, done := new(atomic.Uint32), make(chan unix.Errno)
	go func() {
		errno := unix.EINTR
		for errno == unix.EINTR {
			errno = handOverAndWait(word, privateWait, 0, &unix.Timespec{Sec: 60}, 0)
		}
		done <- errno
	}()
	for woken := uintptr(0); woken == 0; {
		runtime.GC()
		woken, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), privateWake, 1)
	}
	if errno := <-done; errno != 0 {
		t.Error(errno)
	}
}
