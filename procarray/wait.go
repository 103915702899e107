package procarray

// The truth about a wait is its slot's awaited word. The waiter stores an ID there, and only the
// holder of the exclusive lock sets it back to zero, which tells the waiter that the ID has ended:
//
//	0 ──waiter──► ID ──holder──► 0
//	              └───waiter──► withdrawn ──holder──► 0
//
// The waiter never waits for that lock. After each store it marks its slot as changed, and leaves
// the rest as deferred work. The holder then lists it if its ID is running, and releases it if not.
// IDs end under the same lock, so either the end finds the waiter listed, or the listing finds the end.
//
// After a death the lock's next holder lists every waiter again from these words. A dead waiter stays
// listed until its ID ends or its slot waits again, which costs one wake that nobody needs.

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
)

// A waiter is a slot's state in Wait.
type waiter struct {
	awaited    atomic.Uint64 // an ID; 0 if none; or withdrawn
	generation atomic.Uint32 // of the slot that waits
	listing                  // guarded by the array lock
}

// withdrawn is a wait that was given up and may still be listed, so its slot is not yet idle.
const withdrawn = math.MaxUint64

// Wait sleeps until a transaction has ended: by Commit, Abort or Leave, or by Config.Resolve
// after its process has gone. Every snapshot that is taken afterwards sees it as ended.
// Whether it committed is for the engine to say.
//
// It fails with [ErrNotAssigned] for zero or an ID that no transaction has had yet, and with
// [ErrOwnTransaction] on a view whose slot is that transaction's member; see [Array.With]. It detects no other
// deadlock, so an engine must order its waits or give them a deadline. If the array breaks,
// every wait ends with [ErrBroken].
//
// A commit wakes only the waiters for its own ID, and does not look at those that sleep for others.
func (a *Array) Wait(ctx context.Context, id ID) error {
	return a.view.Call(ctx, func(call park.Call) error {
		c := a.view.Core
		if running, err := c.mustWait(ctx, call, id); !running {
			return err
		}
		hook.At("procarray.wait.checked")
		return c.await(ctx, call, id)
	})
}

func (c *core) mustWait(ctx context.Context, call park.Call, id ID) (bool, error) {
	if err := c.doubts.refusal(); err != nil {
		return false, err
	}
	if id == 0 || id >= ID(c.state.nextID.Load()) {
		return false, fmt.Errorf("%w: %d", ErrNotAssigned, id)
	}
	if m := c.members.At(call.Index()); m.running() == id && m.generation.Load() == call.ID().Generation() {
		return false, fmt.Errorf("%w: %d", ErrOwnTransaction, id)
	}
	return c.checkRunning(ctx, call, id)
}

func (c *core) checkRunning(ctx context.Context, call park.Call, id ID) (bool, error) {
	if err := c.lock.RLock(ctx, call, sharedClass); err != nil {
		return false, err
	}
	defer c.lock.RUnlock()
	return c.isRunning(id), nil
}

func (c *core) await(ctx context.Context, call park.Call, id ID) error {
	index := call.Index()
	c.members.Use(index) // scans find the waiters by the members' runs
	w := c.waiters.At(index)
	w.generation.Store(call.ID().Generation())
	w.awaited.Store(uint64(id))
	hook.At("procarray.wait.stored")
	c.announceChange(index)
	// Readers can put the listing off for ever. If the ID is still running, its end will not.
	running, err := true, error(nil)
	if c.changed.Has(index) {
		running, err = c.checkRunning(ctx, call, id)
	}
	if running {
		err = call.Await(ctx, func() bool { return w.awaited.Load() == 0 || c.doubts.broken.Load() })
	}
	if w.awaited.Load() == 0 || !w.awaited.CompareAndSwap(uint64(id), withdrawn) && w.awaited.Load() == 0 {
		return nil
	}
	hook.At("procarray.wait.withdrawn")
	c.announceChange(index)
	if err != nil || !running {
		return err
	}
	return c.doubts.refusal()
}

func (c *core) announceChange(index uint32) {
	c.changed.Add(index)
	hook.At("procarray.wait.marked")
	c.lock.Defer(lwlock.Private)
}

// relist makes the list agree with a slot's word. It needs the exclusive lock.
func (c *core) relist(index uint32) {
	w := c.waiters.At(index)
	id := ID(w.awaited.Load())
	if id == 0 {
		return // it is not listed, and a growing set may be dropping it
	}
	c.waitlist.remove(index)
	hook.At("procarray.wait.unlisted")
	switch {
	case id == withdrawn:
		w.awaited.CompareAndSwap(withdrawn, 0) // the slot may have begun another wait
	case c.isRunning(id):
		c.waitlist.add(index, id)
	default:
		c.release(index, id)
	}
}

// relistAll needs the exclusive lock, and trusts nothing in the list.
func (c *core) relistAll() {
	c.waitlist.clear()
	for index := range c.members.All() {
		if w := c.waiters.At(index); w.awaited.Load() != 0 {
			w.listing = listing{}
			c.relist(index)
		}
	}
}

// release ends a slot's wait, unless that is no longer for id. It needs the exclusive
// lock, whose holder makes the wake once it has unlocked.
func (c *core) release(index uint32, id ID) {
	// No repair of the array would find a waiter that was released and not woken.
	c.host.BeginStep()
	if c.waiters.At(index).awaited.CompareAndSwap(uint64(id), 0) {
		hook.At("procarray.wait.released")
		c.wakes.Add(c.host, index)
	}
	c.host.EndStep()
}

// unlock releases the exclusive lock, and then wakes the waiters that were released under it.
func (c *core) unlock() {
	if c.wakes == (park.Wakes{}) {
		c.lock.UnlockAndWake()
		return
	}
	// The lock flushes these between rounds of others' deferred work, which can go on for any time.
	wakes := c.wakes
	c.wakes = park.Wakes{}
	c.host.BeginStep()
	c.lock.Unlock(&wakes)
	wakes.Flush()
	c.host.EndStep()
}

// wakeWaiters has every waiter see that the array is broken. Its caller is in a step.
func (c *core) wakeWaiters() {
	hook.At("procarray.wait.broken")
	var wakes park.Wakes
	for index := range c.members.All() {
		if c.waiters.At(index).awaited.Load() != 0 {
			wakes.Add(c.host, index)
		}
	}
	wakes.Flush()
}

func (c *core) addWaiters(host park.Host, f *observe.Figures) {
	for index := range c.members.All() {
		w := c.waiters.At(index)
		if id := w.awaited.Load(); id != 0 && id != withdrawn && host.Owned(index, w.generation.Load()) {
			host.AddWaiter(f, index)
		}
	}
}
