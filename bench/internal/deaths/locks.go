//go:build linux

package deaths

import (
	"context"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/bench/internal/sysv"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/child"
	rw "github.com/wakeup/wakeup/lock"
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
	array, err := procarray.Open(set, "array", procarray.Config{
		Resolve: func(context.Context, procarray.ID) error { return nil }, // there is no data to settle
	})
	if err != nil {
		return nil, err
	}
	proc, err := array.Join(context.Background())
	return arrayLock{array, proc}, err
}

func (l arrayLock) hold(during func()) error {
	return primitive.HoldShared(context.Background(), l.array, nil, during)
}

func (l arrayLock) pass() (int64, error) {
	// Without an ID, a commit would take no lock.
	if _, err := l.proc.ID(context.Background()); err != nil {
		return 0, err
	}
	err := l.proc.Commit(context.Background())
	return wakebench.Now(), err
}

// A bracket is a lock that is taken and then given back.
type bracket struct{ take, give func() error }

func (b bracket) hold(during func()) error {
	if err := b.take(); err != nil {
		return err
	}
	during()
	return b.give()
}

func (b bracket) pass() (through int64, err error) {
	err = b.hold(func() { through = wakebench.Now() })
	return through, err
}

func bracketOf(take func(context.Context) error, give func()) bracket {
	return bracket{func() error { return take(context.Background()) }, func() error { give(); return nil }}
}

func openRWMutex() (*rw.RWMutex, error) {
	set, err := openSet(shm.Inherit(child.File(0)))
	if err != nil {
		return nil, err
	}
	return rw.Open(set, "lock", rw.Config{Repair: func() error { return nil }})
}

func openWriter(string) (lock, error) {
	l, err := openRWMutex()
	return bracketOf(l.Lock, l.Unlock), err
}

// A readHold passes as a writer, since a reader would not have to wait.
type readHold struct{ reader, writer bracket }

func openReader(string) (lock, error) {
	l, err := openRWMutex()
	return readHold{bracketOf(l.RLock, l.RUnlock), bracketOf(l.Lock, l.Unlock)}, err
}

func (l readHold) hold(during func()) error { return l.reader.hold(during) }
func (l readHold) pass() (int64, error)     { return l.writer.pass() }

func openPermit(string) (lock, error) {
	set, err := openSet(shm.Inherit(child.File(0)))
	if err != nil {
		return nil, err
	}
	w, err := sema.OpenWeighted(set, "weighted", 1)
	return bracketOf(func(ctx context.Context) error { return w.Acquire(ctx, 1) }, func() { w.Release(1) }), err
}

func openSystemV(id string) (lock, error) {
	n, err := strconv.Atoi(id)
	s := sysv.Semaphore(n)
	return bracket{func() error { return s.Add(-1) }, func() error { return s.Add(1) }}, err
}

// openFileLock opens the file anew: an inherited descriptor would share its lock.
func openFileLock(path string) (lock, error) {
	fd, err := unix.Open(path, unix.O_RDWR, 0)
	take := func() error {
		for {
			if err := unix.Flock(fd, unix.LOCK_EX); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	}
	return bracket{take, func() error { return unix.Flock(fd, unix.LOCK_UN) }}, err
}
