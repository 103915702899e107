//go:build linux

package sysv

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Semaphore is the ID of a private set of one. It outlives every process, so
// its maker must call Remove.
type Semaphore uintptr

// New returns a semaphore with that many permits.
func New(permits int) (Semaphore, error) {
	const setVal = 16 // SETVAL
	id, _, errno := unix.Syscall(unix.SYS_SEMGET, unix.IPC_PRIVATE, 1, 0o600)
	if errno != 0 {
		return 0, os.NewSyscallError("semget", errno)
	}
	s := Semaphore(id)
	if err := s.control(setVal, permits); err != nil {
		return 0, errors.Join(err, s.Remove())
	}
	return s, nil
}

// Add takes permits if n is negative, and waits for them. The kernel undoes it
// when the process ends.
func (s Semaphore) Add(n int16) error {
	const undo = 0x1000                               // SEM_UNDO
	op := struct{ index, n, flags int16 }{0, n, undo} // struct sembuf, which the kernel only reads
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_SEMOP, uintptr(s), uintptr(unsafe.Pointer(&op)), 1); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return os.NewSyscallError("semop", errno)
		}
	}
}

// Remove destroys s, and fails whoever waits for it.
func (s Semaphore) Remove() error { return s.control(unix.IPC_RMID, 0) }

// String returns the ID in decimal.
func (s Semaphore) String() string { return strconv.Itoa(int(s)) }

func (s Semaphore) control(command uintptr, value int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_SEMCTL, uintptr(s), 0, command, uintptr(value), 0, 0); errno != 0 {
		return os.NewSyscallError("semctl", errno)
	}
	return nil
}
