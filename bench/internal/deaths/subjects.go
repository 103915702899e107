//go:build linux

package deaths

import (
	"crypto/rand"
	"errors"
	"os"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/bench/internal/sysv"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	rw "github.com/wakeup/wakeup/lock"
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

const bookkeeping = 1 << 20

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
func ProcArray() Subject { return inSegment(arrayUser, procarray.Size(slots)) }

// LockWriter is a lock.RWMutex whose holder writes, as its survivors do.
func LockWriter() Subject { return inSegment(writerUser, rw.Size(slots)) }

// LockReader is a lock.RWMutex whose holder reads. Its survivors write.
func LockReader() Subject { return inSegment(readerUser, rw.Size(slots)) }

// Permit is the only permit of a sema.Weighted.
func Permit() Subject { return inSegment(permitUser, sema.WeightedSize(slots)) }

// SystemV is the only permit of a System V semaphore, taken by Go processes.
func SystemV() Subject {
	return func() (site, error) {
		s, err := sysv.New(1)
		return site{role: sysvUser, place: s.String(), remove: s.Remove}, err
	}
}

func inSegment(role child.Role, size int) Subject {
	return func() (site, error) {
		seg, err := shm.CreateAnonymous(sema.SetSize(slots) + size + bookkeeping)
		if err != nil {
			return site{}, err
		}
		file, err := seg.File()
		return inFile(file, role), errors.Join(err, seg.Close())
	}
}

// Flock is flock(2), taken by Go processes.
func Flock() Subject {
	return func() (site, error) { return inMemory(flockUser) }
}

// RobustMutex is glibc's, taken by the program from glibc.BuildRobust.
func RobustMutex(program string) Subject {
	return func() (site, error) { return inMemory(proc.Exec, program) }
}

// inMemory keeps a peer's lock off the disk, as ours are.
func inMemory(role child.Role, program ...string) (site, error) {
	file, err := proc.MemoryFile()
	return inFile(file, role, program...), err
}

func inFile(file *os.File, role child.Role, program ...string) site {
	return site{role: role, program: program, place: proc.Inherited, files: []*os.File{file}, remove: file.Close}
}
