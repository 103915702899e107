package sema

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/permits"
)

type reporter = observe.Reporter

// A Weighted is a fixed number of permits, which callers take and return. It behaves as
// the Weighted of golang.org/x/sync/semaphore does, and is safe for concurrent use.
//
// Waiters are served in order of arrival, over all processes, so small requests never
// starve a large one. Permits belong to the process that took them. Any of its goroutines
// may return them, and they all return when it dies or closes the set.
//
// A Release happens before an Acquire that gets its permits returns.
type Weighted struct {
	reporter
	pool   *permits.Pool
	handle park.Handle
}

// NewWeighted returns n permits for one process. It panics if n is negative.
func NewWeighted(n int64) *Weighted {
	w, err := OpenWeighted((*Set)(park.NewGrowing()), "", n)
	if err != nil {
		panic(err)
	}
	return w
}

// OpenWeighted returns the Weighted called name on set, creating it with n permits if need
// be. An opener that gives another n gets [shm.ErrMismatch]. On a set in ordinary memory,
// every call makes a new Weighted.
func OpenWeighted(set *Set, name string, n int64) (*Weighted, error) {
	w := &Weighted{pool: permits.New(uint64(n))}
	var err error
	switch {
	case set == nil:
		err = errors.New("nil set")
	case n < 0:
		err = fmt.Errorf("%d permits is below zero", n)
	default:
		w.handle, w.reporter, err = set.core().Open(name, kind.Kind{Family: kind.Weighted, Limits: kind.Limits{uint64(n)}}, w.pool)
	}
	if err != nil {
		return nil, fmt.Errorf("sema: open weighted %q: %w", name, err)
	}
	return w, nil
}

// WeightedSize returns the segment space that OpenWeighted needs on a set with that many slots.
func WeightedSize(slots int) int { return park.Size(slots, permits.New(0).Place) }

// With returns a view of w that sleeps on slot, for the goroutine that owns it. Without one,
// a call that must wait borrows a slot from the set, and can fail with [ErrNoSlots]. Holding
// permits needs no slot.
//
// The slot must be of the set that was given to OpenWeighted. With any other, and so on one
// from NewWeighted, calls fail with [ErrForeignSlot].
func (w *Weighted) With(slot *Slot) *Weighted {
	return &Weighted{w.reporter, w.pool, park.On(w.handle, slot.core())}
}

// Acquire takes n permits, waiting until it can or ctx ends. If it returns an error it has
// taken none, and under a context that has already ended it always does. A request for more
// than there are holds up nobody, and waits only for ctx. It panics if n is negative.
func (w *Weighted) Acquire(ctx context.Context, n int64) error {
	return w.pool.Acquire(ctx, w.handle, weight(n))
}

// TryAcquire takes n permits if they are free and nobody waits, and reports whether it did.
//
// It may have to wait for another caller's few instructions. It gives up after a second,
// which takes a process that was stopped in them.
func (w *Weighted) TryAcquire(n int64) bool { return w.pool.TryAcquire(w.handle, weight(n)) }

// Release returns n permits, and never blocks. It panics if this process holds fewer, and
// changes nothing. Once the set is closed it does no harm, so it can be deferred.
func (w *Weighted) Release(n int64) {
	if !w.pool.Release(weight(n)) {
		panic("sema: Release of more permits than this process holds")
	}
}

func weight(n int64) uint64 {
	if n < 0 {
		panic("sema: a negative number of permits")
	}
	return uint64(n)
}
