// Package cond is a condition variable with no mutex: a registry of who is
// waiting, which costs one atomic load to broadcast to while nobody is.
//
// A waiter registers, checks its condition again, and only then sleeps. A waker
// changes the condition, with an atomic or under a lock, and then signals. One
// of them always sees the other. What the waker did happens before the wait
// that it ends returns.
//
// Unlike sync.Cond, a wait takes a context, can be part of a select, and works
// across processes. As with any condition variable, check the condition after
// waking: when a process of a segment dies or is found stopped, every waiter there is
// woken, since it may have changed a condition and not got to say so. To have them woken
// when one closes the segment too, give Broadcast to shm.Segment.OnDeparture.
package cond

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

var (
	// ErrClosed means that the registry's set was closed.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that the shared state is damaged.
	ErrBroken = errs.ErrBroken
)

// A slot's status is the truth about its wait. A waker moves it from waiting to
// a verdict, and the waiter back to idle, so a waiter that gives up knows
// exactly whether it holds a signal.
const (
	idle = iota
	waiting
	signalled
	broadcasted
)

// The marks say where to look. Whoever clears another's mark then tries to give
// it a verdict, so a waiting slot is marked or about to be woken.
type core struct {
	host    park.Host
	waiters table.Marks
	signals *signals
	status  table.Sparse[atomic.Uint64]
}

type signals struct {
	next  atomic.Uint32 // where Signal looks first
	aimed atomic.Uint32 // how often one has chosen a waiter
}

func (c *core) Place(l *table.Layout) {
	c.waiters.Place(l)
	c.signals = table.Place[signals](l)
	c.status.Place(l)
}

func (c *core) Start(host park.Host) { c.host = host }

func (c *core) Idle(index uint32) bool { return c.status.At(index).Load() != waiting }

func (c *core) Figures(host park.Host) (f observe.Figures) {
	for index := range c.waiters.All() {
		if c.status.At(index).Load() == waiting {
			host.AddWaiter(&f, index)
		}
	}
	return f
}

// wake reports false if the slot has stopped waiting.
func (c *core) wake(index uint32, verdict uint64, wakes *park.Wakes) bool {
	if !c.status.At(index).CompareAndSwap(waiting, verdict) {
		return false
	}
	wakes.Add(c.host, index)
	return true
}

// leave ends a registration, and returns the status that it had.
func (c *core) leave(index uint32) uint64 {
	c.waiters.Remove(index)
	return c.status.At(index).Swap(idle)
}

type reporter = observe.Reporter

// A Registry is a set of waiters. It is safe for concurrent use.
type Registry struct {
	reporter
	view primitive.View[*core]
}

// New returns a Registry for one process.
func New() *Registry {
	r, _ := Open(primitive.Private(), "") // cannot fail in ordinary memory
	return r
}

// Open returns the Registry called name on set, creating it if need be. On a set
// in ordinary memory, every call makes a new Registry.
func Open(set *sema.Set, name string) (*Registry, error) {
	view, reporter, err := primitive.Open(set, name, kind.Kind{Family: kind.Registry}, new(core))
	if err != nil {
		return nil, fmt.Errorf("cond: open %q: %w", name, err)
	}
	return &Registry{reporter, view}, nil
}

// Size returns the segment space that Open needs on a set with that many slots.
func Size(slots int) int { return primitive.Size(slots, new(core)) }

// With returns a view of r that sleeps on slot, for the goroutine that owns
// it. Without one, each wait borrows a slot from the set, and can fail with
// [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (r *Registry) With(slot *sema.Slot) *Registry {
	return &Registry{r.reporter, r.view.With(slot)}
}

// Broadcast wakes every waiter that was registered when it began, in one
// batch. It does not chase those who register again, and leaves those whom another
// Signal or Broadcast has already picked for that one to wake.
func (r *Registry) Broadcast() {
	// Small enough to inline. r outlives the load, and keeps the mapping alive.
	if r.view.Core.waiters.Any() {
		r.broadcast()
	}
}

func (r *Registry) broadcast() {
	c := r.view.Core
	c.host.SyncRace()
	c.host.Step(func() {
		var wakes park.Wakes
		c.waiters.Drain(func(index uint32) { c.wake(index, broadcasted, &wakes) })
		wakes.Flush()
	})
}

func (c *core) Policy() park.RepairPolicy {
	return park.RepairPolicy{EveryDeath: true, Runs: &c.status.Runs}
}

// Repair wakes everyone: the dead may have swallowed a signal, or cut a
// broadcast short. They can go on swallowing signals until the first pass
// reaches them, so a second wakes whoever registered behind it.
func (c *core) Repair() {
	var wakes park.Wakes
	for range 2 {
		for index, status := range c.status.All() {
			if status.Load() == waiting {
				hook.At("registry.repair.next")
				c.wake(index, broadcasted, &wakes)
			}
		}
	}
	wakes.Flush()
}

// Signal wakes one waiter, if any is registered. Waiters are chosen in
// rotation, so none is passed over for ever.
func (r *Registry) Signal() {
	if c := r.view.Core; c.waiters.Any() {
		c.host.Step(c.signal)
	}
}

func (c *core) signal() {
	c.host.SyncRace()
	for {
		aimed := c.signals.aimed.Load()
		index, found := c.waiters.Next(c.signals.next.Load())
		if !found {
			// Another Signal may have taken the waiter ahead of the search, and
			// left one that registered behind it.
			if c.signals.aimed.Load() == aimed {
				return
			}
			continue
		}
		c.signals.aimed.Add(1)
		hook.At("registry.signal.chosen")
		if !c.waiters.Remove(index) {
			continue
		}
		hook.At("registry.signal.unmarked")
		c.signals.next.Store(index + 1)
		var wakes park.Wakes
		if c.wake(index, signalled, &wakes) {
			wakes.Flush()
			return
		}
	}
}

// Wait sleeps until done reports true or ctx ends. It calls done first, and
// again after each registration and each wake. Once the segment is closed it
// fails whatever done says, since done may have read a region that is gone.
func (r *Registry) Wait(ctx context.Context, done func() bool) error {
	if err := r.view.Refusal(); err != nil {
		return err
	}
	c := r.view.Core
	for over := done(); !over; {
		// Under steady broadcasts every ticket may be woken before it sees ctx.
		if err := ctx.Err(); err != nil {
			return err
		}
		ticket, err := r.prepare(ctx)
		if err != nil {
			return err
		}
		// A waker that came before the registration has woken nobody.
		if ticket.cancelIf(done) {
			break
		}
		hasSignal := false
		if err := ticket.wait(ctx, &hasSignal); err != nil {
			return err
		}
		if !hasSignal {
			over = done()
		} else if over, err = c.useSignal(done); over || err != nil {
			return err
		}
	}
	return c.errIfDetached()
}

// errIfDetached follows done. Close does not wait for that, which may want a lock
// that the closer holds.
func (c *core) errIfDetached() error {
	if c.host.Detached() {
		return ErrClosed
	}
	return nil
}

// useSignal ends the step that wait began. A wait that fails passes its signal on
// or, if the segment is gone by then, leaves its step for a peer to repair.
func (c *core) useSignal(done func() bool) (over bool, err error) {
	used := false // if done panics
	defer func() {
		if !used {
			c.signal()
		}
		c.host.EndStep()
	}()
	over, err = done(), c.errIfDetached()
	used = err == nil
	return over, err
}

func (t Ticket) cancelIf(done func() bool) (cancel bool) {
	cancel = true // if done panics
	defer func() {
		if cancel {
			t.Cancel()
		}
	}()
	return done()
}

// Prepare registers the caller. It should then check its condition, and
// either cancel the ticket or wait on it.
func (r *Registry) Prepare() (Ticket, error) { return r.prepare(park.NoWait) }

func (r *Registry) prepare(ctx context.Context) (Ticket, error) {
	c := r.view.Core
	ticket, err := r.view.Prepare(ctx, c.register)
	return Ticket{c, ticket}, err
}

func (c *core) register(call park.Call) (park.Pending, error) {
	hook.At("registry.prepare.entered")
	// A waker that found the mark before the status would clear it for nothing.
	status := c.status.Use(call.Index())
	status.Store(waiting)
	c.waiters.Add(call.Index())
	hook.At("registry.prepare.marked")
	return park.Pending{Word: status, Mask: ^uint64(0), Bits: waiting, Purpose: observe.ForNews}, nil
}

// A Ticket is one registration. It must be finished, with Wait or Cancel, by
// one goroutine. One that came with an error is ready, and its Wait returns
// that error.
type Ticket struct {
	core   *core
	ticket park.Ticket
}

// Ready returns a channel that yields a value once Wait would not block, so that
// the caller can wait for a socket or another channel as well. It yields once
// for each call, as [sema.Ticket.Ready] describes.
func (t Ticket) Ready() <-chan struct{} { return t.ticket.Ready() }

// Wait sleeps until the ticket is signalled or ctx ends, and finishes it. If it
// returns an error, it has used up no signal. On a finished ticket it fails
// with [sema.ErrFinished].
func (t Ticket) Wait(ctx context.Context) error { return t.wait(ctx, nil) }

// wait sets hasSignal, unless that is nil, if a Signal ended it, and then begins a step.
func (t Ticket) wait(ctx context.Context, hasSignal *bool) error {
	return t.ticket.Wait(ctx, func(call park.Call, cause error) error {
		hook.At("registry.wait.woken")
		switch status := t.core.leave(call.Index()); {
		case status == waiting:
			return cause
		case status == signalled && hasSignal != nil:
			t.core.host.BeginStep()
			*hasSignal = true
		}
		return nil
	})
}

// Cancel finishes the ticket, and passes on a Signal that had reached it. On a
// finished ticket it does nothing, so it can be deferred.
func (t Ticket) Cancel() {
	_ = t.ticket.Finish(func(call park.Call) error { // fails only if there is nothing to cancel
		hook.At("registry.cancel.entered")
		if t.core.leave(call.Index()) == signalled {
			t.core.host.Step(t.core.signal)
		}
		return nil
	})
}
