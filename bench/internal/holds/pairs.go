//go:build linux

package holds

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/bench/internal/inproc"
	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
)

// A Mode is how a lock is taken.
type Mode string

// The modes of a reader-writer lock.
const (
	Exclusive Mode = "exclusive"
	Shared    Mode = "shared"
)

// A Solo is a lock and a permit in a segment, for one caller.
type Solo struct {
	Lock     *lock.RWMutex
	Weighted *sema.Weighted
	Close    func() error
}

// OpenSolo returns a Solo in a segment of its own.
func OpenSolo() (*Solo, error) {
	slots := slotsFor(1)
	seg, err := newSegment(func(slots int) int { return lock.Size(slots) + sema.WeightedSize(slots) }, slots)
	if err != nil {
		return nil, err
	}
	s := &Solo{Close: seg.Close}
	set, err := sema.OpenSet(seg, "holds", sema.SetConfig{Slots: slots})
	if err == nil {
		s.Lock, err = openLock(set)
	}
	if err == nil {
		s.Weighted, err = sema.OpenWeighted(set, "weighted", 1)
	}
	if err != nil {
		return nil, errors.Join(err, seg.Close())
	}
	return s, nil
}

// LockPairs uses this library's lock.
func LockPairs(l *lock.RWMutex, mode Mode) inproc.Pairs {
	if mode == Shared {
		return func(ctx context.Context, n int) error {
			for range n {
				if err := l.RLock(ctx); err != nil {
					return err
				}
				l.RUnlock()
			}
			return nil
		}
	}
	return func(ctx context.Context, n int) error {
		for range n {
			if err := l.Lock(ctx); err != nil {
				return err
			}
			l.Unlock()
		}
		return nil
	}
}

// WeightedPairs uses one permit of this library's semaphore.
func WeightedPairs(w *sema.Weighted) inproc.Pairs {
	return func(ctx context.Context, n int) error {
		for range n {
			if err := w.Acquire(ctx, 1); err != nil {
				return err
			}
			w.Release(1)
		}
		return nil
	}
}

// SyncPairs uses the standard library's lock, which takes no context.
func SyncPairs(mode Mode) inproc.Pairs {
	l := new(sync.RWMutex)
	if mode == Shared {
		return func(ctx context.Context, n int) error {
			for range n {
				l.RLock()
				l.RUnlock() //nolint:staticcheck // the empty section is what is measured
			}
			return ctx.Err()
		}
	}
	return func(ctx context.Context, n int) error {
		for range n {
			l.Lock()
			l.Unlock() //nolint:staticcheck // as above
		}
		return ctx.Err()
	}
}

// GofrsPairs uses github.com/gofrs/flock, which opens and closes path for each pair.
func GofrsPairs(path string, mode Mode) inproc.Pairs {
	l := flock.New(path)
	take := l.Lock
	if mode == Shared {
		take = l.RLock
	}
	return func(_ context.Context, n int) error {
		for range n {
			if err := errors.Join(take(), l.Unlock()); err != nil {
				return err
			}
		}
		return nil
	}
}

// FlockPairs uses flock(2) on a file that stays open: the least that a file lock costs.
func FlockPairs(mode Mode) inproc.Pairs {
	how := unix.LOCK_EX
	if mode == Shared {
		how = unix.LOCK_SH
	}
	return func(_ context.Context, n int) error {
		file, err := proc.MemoryFile()
		if err != nil {
			return err
		}
		defer file.Close()
		fd := int(file.Fd())
		for range n {
			if err := errors.Join(unix.Flock(fd, how), unix.Flock(fd, unix.LOCK_UN)); err != nil {
				return fmt.Errorf("flock: %w", err)
			}
		}
		return nil
	}
}
