//go:build linux

package deaths

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/variant"
	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A lock is one child's end of whatever the victim dies holding.
type lock interface {
	hold(during func()) error
	pass() (through int64, err error)
}

const slots = 16

func openSet(seg *shm.Segment, err error) (*sema.Set, error) {
	if err != nil {
		return nil, err
	}
	return sema.OpenSet(seg, "deaths", sema.SetConfig{Slots: slots})
}

type groupLead struct {
	group *group.Group[byte]
	inRun func()
}

func openGroupLead(name string) (lock, error) {
	set, err := openSet(shm.Open(name))
	if err != nil {
		return nil, err
	}
	l := &groupLead{inRun: func() {}}
	l.group, err = group.Open(set, "group", group.Config[byte]{
		Run:    func([]byte) error { l.inRun(); return nil },
		Repair: func() error { return nil },
	})
	return l, err
}

func (l *groupLead) hold(during func()) error {
	l.inRun = during
	return l.group.Submit(context.Background(), 0)
}

func (l *groupLead) pass() (int64, error) {
	err := l.group.Submit(context.Background(), 0)
	return wakebench.Now(), err
}

type arrayLock struct {
	array *procarray.Array
	proc  *procarray.Proc
}

func openArrayLock(string) (lock, error) {
	set, err := openSet(shm.Inherit(child.File(0)))
	if err != nil {
		return nil, err
	}
	array, err := procarray.Open(set, "array", procarray.Config{})
	if err != nil {
		return nil, err
	}
	proc, err := array.Join(context.Background())
	return arrayLock{array, proc}, err
}

func (l arrayLock) hold(during func()) error {
	return variant.HoldShared(context.Background(), l.array, nil, during)
}

func (l arrayLock) pass() (int64, error) {
	// Without an ID, a commit would take no lock.
	if _, err := l.proc.ID(context.Background()); err != nil {
		return 0, err
	}
	err := l.proc.Commit(context.Background())
	return wakebench.Now(), err
}

type fileLock struct{ fd int }

// openFileLock opens the file anew: an inherited descriptor would share its lock.
func openFileLock(path string) (lock, error) {
	fd, err := unix.Open(path, unix.O_RDWR, 0)
	return fileLock{fd}, err
}

func (l fileLock) hold(during func()) error {
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(l.fd, unix.LOCK_EX)
	}
	if err != nil {
		return err
	}
	during()
	return unix.Flock(l.fd, unix.LOCK_UN)
}

func (l fileLock) pass() (through int64, err error) {
	err = l.hold(func() { through = wakebench.Now() })
	return through, err
}
