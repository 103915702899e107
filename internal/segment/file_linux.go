package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// createNameless returns a file that says only that it is an unfinished segment.
func createNameless(path string, mode fs.FileMode) (*os.File, error) {
	dir := filepath.Dir(path)
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return nil, fmt.Errorf("its file system lacks O_TMPFILE; use a tmpfs such as /dev/shm: %w", err)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: that needs write access to the directory; %s", err, ownership(os.Stat(dir)))
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: make the directory first", err)
	case err != nil:
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	p := newPreamble(0)
	p.Unfinished = 1
	if err = cmp.Or(setMode(file, mode), p.write(file), bare(file.Truncate(cacheLine))); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func giveName(file *os.File, path string) error {
	return control(file, func(fd uintptr) error {
		return blameProc(unix.Linkat(unix.AT_FDCWD, procPath(fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW))
	})
}

func createAnonymous(size int) (*os.File, error) {
	fd, err := unix.MemfdCreate("wakeup", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memfd:wakeup")
	if err = format(file, newPreamble(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	// The kernel sends no event when a memfd's first description is closed.
	own, err := reopen(file)
	if err != nil {
		return file, nil // then no peer can attach either
	}
	return own, file.Close()
}

// openNamed refuses a symbolic link, since anyone can plant one in /dev/shm,
// and does not wait for the other end of a pipe.
func openNamed(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err = bare(err); errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %s; %s", err, ownership(os.Lstat(path)), actAsOwner)
	}
	return file, err
}

// openToRead follows a link, so that /proc/PID/fd/N reaches a segment that has no name.
// It looks first, since opening a device can have effects.
func openToRead(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err = bare(err); errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %s; run as its owner, or have it created with a Config.Mode that lets this user read",
			err, ownership(os.Stat(path)))
	}
	return file, err
}

// openToReadAs gives the file that a link of /proc leads to another name, by which it is reported.
func openToReadAs(link, name string) (*os.File, error) {
	fd, err := unix.Open(link, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

const actAsOwner = "run as its owner, or have it created with a Config.Mode that lets this user read and write"

// reopen gives a new open file description. A duplicate or inherited
// descriptor would share its locks, and keep a dead process looking alive.
func reopen(file *os.File) (own *os.File, err error) {
	err = control(file, func(fd uintptr) error {
		again, err := unix.Open(procPath(fd), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			own = os.NewFile(uintptr(again), file.Name())
		}
		return blameProc(err)
	})
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: a descriptor is not enough, since each attachment opens the file anew; %s; %s, or use CreateAnonymous",
			err, ownership(file.Stat()), actAsOwner)
	}
	return own, err
}

const procDescriptors = "/proc/self/fd/"

func procPath(fd uintptr) string { return fmt.Sprint(procDescriptors, fd) }

// blameProc keeps a missing /proc from passing for a missing segment.
func blameProc(err error) error {
	if errors.Is(err, fs.ErrNotExist) && !exists(procDescriptors) {
		return errors.New("segments need " + procDescriptors + "; mount /proc")
	}
	return err
}

// ownership says who may use a file, for a message.
func ownership(info fs.FileInfo, err error) string {
	if err != nil {
		return fmt.Sprintf("user %d may not search a directory on its path", os.Geteuid())
	}
	return fmt.Sprintf("it belongs to user %d with mode %04o, and this process runs as user %d", ownerOf(info), info.Mode().Perm(), os.Geteuid())
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func deviceOf(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Dev) } //nolint:unconvert // it has 32 bits on mips64

// mountRoot returns where the mount that holds dir begins.
func mountRoot(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		var info unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, dir, 0, 0, &info) != nil || info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			break
		}
	}
	return dir
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// checkNotPlanted applies the rule of the sysctl fs.protected_regular, which the
// kernel applies only to opens with O_CREAT.
func checkNotPlanted(file *os.File, path string, wanted fs.FileMode) error {
	const othersWrite = 0o022
	info, err := file.Stat()
	if err != nil || wanted&othersWrite != 0 || ownerOf(info) == os.Geteuid() {
		return err
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil || dir.Mode()&fs.ModeSticky == 0 || dir.Mode()&othersWrite == 0 || ownerOf(info) == ownerOf(dir) {
		return err
	}
	return fmt.Errorf("%w: anyone could have planted it; %s; have it removed or, to share it, use Open or a Config.Mode that lets others write",
		fs.ErrPermission, ownership(info, nil))
}

// hasName reports whether path names file or, if path is empty, whether file has
// any name that it ever had.
func hasName(file *os.File, path string) (bool, error) {
	ours, err := file.Stat()
	if err != nil {
		return false, err
	}
	if path == "" {
		return ours.Sys().(*syscall.Stat_t).Nlink != 0 || isAnonymous(file), nil
	}
	named, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return false, nil
	}
	return err == nil && os.SameFile(ours, named), bare(err)
}

func isAnonymous(file *os.File) bool {
	var seals int
	err := control(file, func(fd uintptr) (err error) {
		seals, err = unix.FcntlInt(fd, unix.F_GET_SEALS, 0)
		return err
	})
	return err == nil && seals&unix.F_SEAL_SHRINK != 0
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
