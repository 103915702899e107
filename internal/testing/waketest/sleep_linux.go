package waketest

// The uses of unsafe here view a page-aligned mapping as a word, and pass the
// kernel a pointer that lives for the length of the call.

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/futex"
)

// Patience is how long a test waits before it calls a wake lost.
const Patience = time.Minute

// A Sleeper is a thread that sleeps until its word is no longer zero.
type Sleeper struct{ done chan error }

// Sleep starts a sleeper, and returns once the kernel has queued it.
func Sleep(t testing.TB, word *atomic.Uint32, scope futex.Scope) Sleeper {
	t.Helper()
	return Start(t, word, scope, func() error {
		for word.Load() == 0 {
			err := futex.Wait(word, 0, scope, time.Time{})
			if err != nil && !errors.Is(err, futex.ErrValueChanged) && !errors.Is(err, futex.ErrInterrupted) {
				return err
			}
		}
		return nil
	})
}

// Start runs wait on a thread of its own, and returns once the kernel has queued
// one more waiter on word.
func Start(t testing.TB, word *atomic.Uint32, scope futex.Scope, wait func() error) Sleeper {
	t.Helper()
	before := Asleep(t, word, scope)
	s := Sleeper{done: make(chan error, 1)}
	go func() {
		// A preemption signal would restart the wait, which could then see the
		// changed word and hide a lost wake. The thread ends with the goroutine.
		runtime.LockOSThread()
		var blocked unix.Sigset_t
		blocked.Val[0] = 1 << (unix.SIGURG - 1)
		if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil); err != nil {
			s.done <- err
			return
		}
		s.done <- wait()
	}()
	AwaitAsleep(t, word, scope, before+1)
	return s
}

// Result waits for the sleeper to finish, and returns what its wait did.
func (s Sleeper) Result(t testing.TB) error {
	t.Helper()
	select {
	case err := <-s.done:
		return err
	case <-time.After(Patience):
		t.Fatal("a wake was lost")
		return nil
	}
}

// Woken fails the test unless every sleeper finishes without an error.
func Woken(t testing.TB, sleepers ...Sleeper) {
	t.Helper()
	for _, s := range sleepers {
		if err := s.Result(t); err != nil {
			t.Fatalf("wait: %v", err)
		}
	}
}

// Asleep returns how many threads the kernel has queued on word. It requeues
// them onto the same word, which counts them and wakes none.
func Asleep(t testing.TB, word *atomic.Uint32, scope futex.Scope) int {
	const opRequeue, flagPrivate = 3, 128
	op := uintptr(opRequeue)
	if scope == futex.Private {
		op |= flagPrivate
	}
	n, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), op, 0, futex.All, uintptr(unsafe.Pointer(word)), 0)
	if errno != 0 {
		t.Fatalf("counting waiters: %v", errno)
	}
	return int(n)
}

// AwaitAsleep returns once n threads are queued on word. The kernel does not
// announce that, so it has to ask repeatedly.
func AwaitAsleep(t testing.TB, word *atomic.Uint32, scope futex.Scope, n int) {
	for start := time.Now(); Asleep(t, word, scope) < n; {
		if time.Since(start) > Patience {
			t.Fatal("a waiter never fell asleep")
		}
		runtime.Gosched()
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1000}, nil) // only yields the processor
	}
}

// MappedWord returns the first word of a new mapping of the file fd, or of
// anonymous shared memory if fd is -1. The mapping lasts as long as the test.
//
// After revoke, any access faults, as it would after munmap. The address stays
// reserved, so that no other mapping can take it and mask the fault.
func MappedWord(t testing.TB, fd int) (word *atomic.Uint32, revoke func()) {
	t.Helper()
	flags := unix.MAP_SHARED
	if fd == -1 {
		flags |= unix.MAP_ANONYMOUS
	}
	page, err := unix.Mmap(fd, 0, unix.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, flags)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(page)) })
	return (*atomic.Uint32)(unsafe.Pointer(&page[0])), func() { must(t, unix.Mprotect(page, unix.PROT_NONE)) }
}

// GoneWord returns a word on which a shared wake fails with EFAULT.
func GoneWord(t testing.TB) *atomic.Uint32 {
	t.Helper()
	word, revoke := MappedWord(t, -1)
	revoke()
	return word
}

// MisalignedWord returns a word that every futex call refuses with EINVAL.
func MisalignedWord(t testing.TB) *atomic.Uint32 {
	t.Helper()
	word, _ := MappedWord(t, -1)
	return (*atomic.Uint32)(unsafe.Add(unsafe.Pointer(word), 1))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
