package segment

// The poll's system calls never block, and are made raw. An ordinary one, like a Go
// timer, wakes the runtime's monitor, which costs an idle process five times as much
// as the poll itself.
//
// unsafe is sound here: each pointer is converted in the call that uses it.

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func getLock(fd uintptr, lock *unix.Flock_t) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_FCNTL, fd, unix.F_OFD_GETLK, uintptr(unsafe.Pointer(lock))); errno != 0 {
		return errno
	}
	return nil
}

// newKernelAlarm parks its sleeper in the runtime's poller, on a timerfd.
func newKernelAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, err
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	conn, err := file.SyscallConn()
	if err == nil {
		err = file.SetReadDeadline(time.Time{}) // fails if the poller has not taken it
	}
	if err != nil {
		file.Close()
		return alarm{}, err
	}
	sleep := func(d time.Duration) bool {
		span, expirations := &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, new(uint64)
		return conn.Control(func(fd uintptr) {
			_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(span)), 0, 0, 0) // a valid span cannot fail
		}) == nil && conn.Read(func(fd uintptr) bool {
			_, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(expirations)), 8)
			return errno == 0
		}) == nil
	}
	return alarm{sleep, func() { file.Close() }}, nil
}
