//go:build linux

package deaths

import (
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A Subject is a kind of lock. It makes a site for one, and does not stay attached.
type Subject func() (site, error)

// A site is where a lock lives, and how to start a child on it.
type site struct {
	role    child.Role
	program []string // what precedes the child's own arguments
	place   string
	files   []*os.File
	remove  func() error
}

const (
	bookkeeping = 1 << 20
	inherited   = "/proc/self/fd/4" // child.File(0), by name
)

// GroupLeader is the lead of a group in a named segment.
func GroupLeader() Subject {
	return func() (site, error) {
		name := "wakeup-bench-" + rand.Text()
		seg, err := shm.Create(name, shm.Config{Size: sema.SetSize(slots) + group.Size[byte](slots) + bookkeeping})
		if err != nil {
			return site{}, err
		}
		if err := seg.Close(); err != nil {
			return site{}, errors.Join(err, shm.Remove(name))
		}
		return site{role: groupUser, place: name, remove: func() error { return shm.Remove(name) }}, nil
	}
}

// ProcArray is the lock of a proc array in an anonymous segment.
func ProcArray() Subject {
	return func() (site, error) {
		seg, err := shm.CreateAnonymous(sema.SetSize(slots) + procarray.Size(slots) + bookkeeping)
		if err != nil {
			return site{}, err
		}
		file, err := seg.File()
		return inFile(file, arrayUser), errors.Join(err, seg.Close())
	}
}

// Flock is flock(2), taken by Go processes.
func Flock() Subject {
	return func() (site, error) { return inMemory(flockUser) }
}

// RobustMutex is glibc's, taken by the program from glibc.BuildRobust.
func RobustMutex(program string) Subject {
	return func() (site, error) { return inMemory(cProgram, program) }
}

// inMemory keeps a peer's lock off the disk, as ours are.
func inMemory(role child.Role, program ...string) (site, error) {
	fd, err := unix.MemfdCreate("lock", unix.MFD_CLOEXEC)
	if err != nil {
		return site{}, os.NewSyscallError("memfd_create", err)
	}
	return inFile(os.NewFile(uintptr(fd), "lock"), role, program...), nil
}

func inFile(file *os.File, role child.Role, program ...string) site {
	return site{role: role, program: program, place: inherited, files: []*os.File{file}, remove: file.Close}
}
