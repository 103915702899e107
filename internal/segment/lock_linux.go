package segment

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/block"
)

// tryLockBytes reports false if another open file description has a lock in the way.
func tryLockBytes(file *os.File, kind lockKind, offset, n int64) (bool, error) {
	lock := unix.Flock_t{Type: lockTypes[kind], Start: offset, Len: n}
	err := control(file, func(fd uintptr) error { return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &lock) })
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

func lockByte(file *os.File, kind lockKind, offset int64) error {
	lock := unix.Flock_t{Type: lockTypes[kind], Start: offset, Len: 1}
	return control(file, func(fd uintptr) error {
		if errno := block.Lock(fd, &lock); errno != 0 {
			return errno
		}
		return nil
	})
}

// findLock returns where a lock starts that is in the way of the one described, or -1.
func findLock(file *os.File, kind lockKind, offset, n int64) (int64, error) {
	found := unix.Flock_t{Type: lockTypes[kind], Start: offset, Len: n}
	err := control(file, func(fd uintptr) error { return getLock(fd, &found) })
	if err != nil || found.Type == unix.F_UNLCK {
		return -1, err
	}
	return found.Start, err
}

var lockTypes = [...]int16{unlocked: unix.F_UNLCK, shared: unix.F_RDLCK, exclusive: unix.F_WRLCK}
