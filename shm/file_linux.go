package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createNamed builds the segment in a file without a name, then links it into
// place: nobody sees it unfinished, and a crash or an error leaves nothing.
func createNamed(path string, cfg Config) (*os.File, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, fs.ErrExist // before reserving what may be a lot of memory
	}
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, fmt.Errorf("its file system lacks O_TMPFILE; use a tmpfs such as /dev/shm: %w", err)
	}
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	err = file.Chmod(cmp.Or(cfg.Mode, 0o600))
	if err == nil {
		err = format(file, cfg.Size)
	}
	if err == nil {
		err = unix.Linkat(unix.AT_FDCWD, procPath(uintptr(fd)), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func createAnonymous(size int) (*os.File, error) {
	fd, err := unix.MemfdCreate("wakeup", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memfd:wakeup")
	if err = format(file, size); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// openNamed refuses a symbolic link, since anyone can plant one in /dev/shm,
// and does not wait for the other end of a pipe.
func openNamed(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	return file, err
}

// reopen gives a new open file description. A duplicate or inherited
// descriptor would share its locks, and keep a dead process looking alive.
func reopen(file *os.File) (own *os.File, err error) {
	err = control(file, func(fd uintptr) error {
		own, err = os.OpenFile(procPath(fd), os.O_RDWR|unix.O_NONBLOCK, 0)
		return err
	})
	return own, err
}

func procPath(fd uintptr) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

// lockName makes those who remove or upgrade a segment take turns.
func lockName(file *os.File) (unlock func(), err error) {
	locker, err := reopen(file)
	if err != nil {
		return nil, err
	}
	if _, err := lockByte(locker, unix.F_OFD_SETLKW, nameByte); err != nil {
		locker.Close()
		return nil, err
	}
	return func() { locker.Close() }, nil
}

// unlinkIfSame holds the name's lock, so that of two removers the second cannot
// delete a successor made after the first.
func unlinkIfSame(file *os.File, path string) error {
	unlock, err := lockName(file)
	if err != nil {
		return err
	}
	defer unlock()
	ours, err := file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(ours, named) {
		return nil
	}
	return os.Remove(path)
}

func tryLockByte(file *os.File, offset int64) (bool, error) {
	_, err := lockByte(file, unix.F_OFD_SETLK, offset)
	if isConflict(err) {
		return false, nil
	}
	return err == nil, err
}

func isConflict(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) }

// tryShareBytes takes a shared lock on n bytes and returns -1, or returns where a
// lock that prevents it starts.
func tryShareBytes(file *os.File, offset, n int64) (taken int64, err error) {
	shared := unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: n}
	for {
		if _, err := lockFile(file, unix.F_OFD_SETLK, shared); !isConflict(err) {
			return -1, err
		}
		if found, err := lockFile(file, unix.F_OFD_GETLK, shared); err != nil || found.Type != unix.F_UNLCK {
			return found.Start, err
		}
	}
}

// byteIsUnlocked says no when it cannot tell: only a confirmed death counts.
func byteIsUnlocked(file *os.File, offset int64) bool {
	found, err := lockByte(file, unix.F_OFD_GETLK, offset)
	return err == nil && found.Type == unix.F_UNLCK
}

func lockByte(file *os.File, command int, offset int64) (unix.Flock_t, error) {
	return lockFile(file, command, unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
}

func lockFile(file *os.File, command int, lock unix.Flock_t) (unix.Flock_t, error) {
	err := control(file, func(fd uintptr) error { return unix.FcntlFlock(fd, command, &lock) })
	return lock, err
}

// control runs a system call on file's descriptor, again if a signal ends it.
func control(file *os.File, call func(fd uintptr) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closedErr := conn.Control(func(fd uintptr) {
		for err = call(fd); errors.Is(err, unix.EINTR); {
			err = call(fd)
		}
	})
	return cmp.Or(closedErr, err)
}
