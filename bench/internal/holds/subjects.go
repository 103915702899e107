//go:build linux

package holds

import (
	"context"
	"errors"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A Subject is a kind of lock or semaphore. It makes a site for one run.
type Subject func(Crowd) (site, error)

// A site is where a subject lives, and how to start a worker on it.
type site struct {
	role    child.Role
	program []string   // what precedes the worker's own arguments
	files   []*os.File // what follows the board
	remove  func() error
}

func nothing() error { return nil }

// The subjects in Go. The last three serve one process only.
var (
	SharedLock = inSegment(lock.Size, register("lock", func(h *header) (guard, error) {
		set, err := inheritSet(h)
		if err != nil {
			return nil, err
		}
		l, err := openLock(set)
		return lockGuard{l}, err
	}))
	SharedWeighted = inSegment(sema.WeightedSize, register("weighted", func(h *header) (guard, error) {
		set, err := inheritSet(h)
		if err != nil {
			return nil, err
		}
		w, err := sema.OpenWeighted(set, "weighted", int64(h.permits))
		return weightedGuard{w}, err
	}))
	LocalWeighted = inWorker(register("local weighted", func(h *header) (guard, error) {
		return weightedGuard{sema.NewWeighted(int64(h.permits))}, nil
	}))
	SyncLock = inWorker(register("sync", func(*header) (guard, error) { return new(syncGuard), nil }))
	XSync    = inWorker(register("x/sync", func(h *header) (guard, error) {
		return xsyncGuard{semaphore.NewWeighted(int64(h.permits))}, nil
	}))
)

func inWorker(role child.Role) Subject {
	return func(Crowd) (site, error) { return site{role: role, remove: nothing}, nil }
}

// inSegment does not stay attached, so the workers alone watch for deaths.
func inSegment(size func(slots int) int, role child.Role) Subject {
	return func(c Crowd) (site, error) {
		seg, err := newSegment(size, slotsFor(c.Procs*c.Callers))
		if err != nil {
			return site{}, err
		}
		file, err := seg.File()
		return site{role: role, files: []*os.File{file}, remove: file.Close}, errors.Join(err, seg.Close())
	}
}

func slotsFor(callers int) int {
	const spare = 16
	return callers + spare
}

func newSegment(size func(slots int) int, slots int) (*shm.Segment, error) {
	const bookkeeping = 1 << 20
	return shm.CreateAnonymous(sema.SetSize(slots) + size(slots) + bookkeeping)
}

func inheritSet(h *header) (*sema.Set, error) {
	seg, err := shm.Inherit(child.File(1))
	if err != nil {
		return nil, err
	}
	return sema.OpenSet(seg, "holds", sema.SetConfig{Slots: slotsFor(int(h.procs * h.callers))})
}

func openLock(set *sema.Set) (*lock.RWMutex, error) {
	return lock.Open(set, "lock", lock.Config{Repair: nothing})
}

type lockGuard struct{ *lock.RWMutex }

func (g lockGuard) take(ctx context.Context, shared bool, _ int64) error {
	if shared {
		return g.RLock(ctx)
	}
	return g.Lock(ctx)
}

func (g lockGuard) give(shared bool, _ int64) {
	if shared {
		g.RUnlock()
	} else {
		g.Unlock()
	}
}

type syncGuard struct{ sync.RWMutex }

func (g *syncGuard) take(_ context.Context, shared bool, _ int64) error {
	if shared {
		g.RLock()
	} else {
		g.Lock()
	}
	return nil
}

func (g *syncGuard) give(shared bool, _ int64) {
	if shared {
		g.RUnlock()
	} else {
		g.Unlock()
	}
}

type weightedGuard struct{ *sema.Weighted }

func (g weightedGuard) take(ctx context.Context, _ bool, n int64) error { return g.Acquire(ctx, n) }
func (g weightedGuard) give(_ bool, n int64)                            { g.Release(n) }

type xsyncGuard struct{ *semaphore.Weighted }

func (g xsyncGuard) take(ctx context.Context, _ bool, n int64) error { return g.Acquire(ctx, n) }
func (g xsyncGuard) give(_ bool, n int64)                            { g.Release(n) }
