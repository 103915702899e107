// Package lock is a reader-writer lock whose holds end with their holder.
//
// In a segment, a process that dies, or closes the set, loses its holds. A reader's
// simply vanish. After a writer, [Config.Repair] runs before anyone enters.
//
// An Unlock happens before the next Lock or RLock returns, and an RUnlock before the
// next Lock returns. A newcomer may pass those who sleep, but only so many times, so
// neither readers nor writers starve. A process that is stopped while it only waits keeps
// nobody out for long.
//
// As with [sync.RWMutex], a reader must not take
// the lock again while it has it: a writer that came between would wait for ever.
//
// Within one process, and with no need for a context, a sync.RWMutex is smaller.
package lock

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

var (
	// ErrClosed means that the lock's set was closed.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that a writer went with the lock held and Config.Repair did not
	// make it good, or that the state is damaged.
	ErrBroken = errs.ErrBroken
)

// Config describes a lock in a segment.
type Config struct {
	// Repair runs in one surviving process, with the lock held exclusively, after a
	// writer has died or closed the set with it held. If that process dies in turn,
	// another runs it again. If it fails, panics or calls runtime.Goexit, the lock is
	// broken for good; but if its process has begun to close the set or the segment,
	// another runs it again. If any opener ever gave one, the lock waits for a process
	// that has one. If none did, it is broken: where a writer can leave nothing half
	// done, give a function that returns nil.
	//
	// It runs on a goroutine of the library's, as soon as the death is noticed, which
	// may be before Open returns. Close and Segment.Recover wait for it, as does an Open
	// that starts it, so it should be quick. It must not use this lock or call those three.
	// It may take other locks, through With: this one's waiters may have every free slot.
	// If a process gives two for one name, the first is used.
	Repair func() error
}

type reporter = observe.Reporter

// An RWMutex is held by one writer or any number of readers. A hold belongs to a
// process, so any of its goroutines may end it. It is safe for concurrent use.
type RWMutex struct {
	reporter
	view primitive.View[*core]
}

// New returns an RWMutex for one process.
func New() *RWMutex {
	m, _ := Open(primitive.Private(), "", Config{}) // cannot fail in ordinary memory
	return m
}

// Open returns the RWMutex called name on set, creating it if need be. On a set in
// ordinary memory, every call makes a new one.
func Open(set *sema.Set, name string, cfg Config) (*RWMutex, error) {
	view, reporter, err := primitive.Open(set, name, kind.Kind{Family: kind.Lock}, &core{repair: cfg.Repair})
	if err != nil {
		return nil, fmt.Errorf("lock: open %q: %w", name, err)
	}
	return &RWMutex{reporter, view}, nil
}

// Size returns the segment space that Open needs on a set with that many slots.
func Size(slots int) int { return primitive.Size(slots, new(core)) }

// With returns a view of m that sleeps on slot, for the goroutine that owns it. Without
// one, a call that must wait borrows a slot from the set, and can fail with
// [sema.ErrNoSlots]. A hold needs no slot.
//
// The slot must be of the set that was given to Open. With any other, and so on a
// lock from New, calls fail with [sema.ErrForeignSlot].
func (m *RWMutex) With(slot *sema.Slot) *RWMutex { return &RWMutex{m.reporter, m.view.With(slot)} }

// Lock takes the lock exclusively, waiting until it can or ctx ends. If it returns an
// error it holds nothing, and under a context that has already ended it always does.
func (m *RWMutex) Lock(ctx context.Context) error {
	if err := m.view.Refusal(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// This is tryEnter, spelled out: a call costs as much as the atomic operation.
	c := m.view.Core
	if c.host.Closed() {
		return m.lockSlowly(ctx)
	}
	if unread := c.lock.ClaimUnread(); unread || c.lock.TryEnter(writeClass) {
		if (!unread || c.lock.KeepClaim(writeClass)) && c.usable() {
			c.host.SyncRace()
			return nil
		}
		c.lock.Leave()
	}
	return m.lockSlowly(ctx)
}

func (m *RWMutex) lockSlowly(ctx context.Context) error {
	c := m.view.Core
	if c.lock.TryLockSoon(writeClass) {
		return c.enter()
	}
	return m.view.Call(ctx, func(call park.Call) error {
		if err := c.lock.Lock(ctx, call, writeClass); err != nil {
			return err
		}
		return c.enter()
	})
}

// TryLock takes the lock exclusively if that needs no waiting, and reports whether it
// did. A lock that is closed or broken is never taken; Lock tells which it is.
func (m *RWMutex) TryLock() bool { return m.view.Refusal() == nil && m.view.Core.tryEnter() }

// Unlock ends this process's exclusive hold. It panics if there is none, and changes
// nothing. Once the set is closed it does nothing, so it can be deferred.
func (m *RWMutex) Unlock() {
	c := m.view.Core
	if c.host.Closed() {
		return // the hold is a repairer's to end: what was written since may be lost
	}
	c.host.SyncRace()
	hook.At("lock.release.entered")
	if c.lock.Free() {
		if c.lock.HasWaiters() {
			c.lock.WakeWaiters()
		}
	} else if !c.lock.Leave() && !c.host.Closed() {
		panic("lock: Unlock of an RWMutex that this process has not locked")
	}
}

// RLock is Lock for a shared hold.
func (m *RWMutex) RLock(ctx context.Context) error {
	if err := m.view.Refusal(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := m.view.Core
	if c.lock.TryRLock(readClass) {
		if c.usable() {
			return nil
		}
		return c.enterShared()
	}
	return m.view.Call(ctx, func(call park.Call) error {
		if err := c.lock.RLock(ctx, call, readClass); err != nil {
			return err
		}
		return c.enterShared()
	})
}

// TryRLock is TryLock for a shared hold.
func (m *RWMutex) TryRLock() bool {
	c := m.view.Core
	return m.view.Refusal() == nil && c.lock.TryRLock(readClass) && c.enterShared() == nil
}

// RUnlock is Unlock for one of this process's shared holds.
func (m *RWMutex) RUnlock() {
	if c := m.view.Core; !c.lock.RUnlock() && !c.host.Closed() {
		panic("lock: RUnlock of an RWMutex that this process has not read-locked")
	}
}
