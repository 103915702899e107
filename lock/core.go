package lock

// The lock itself is internal/lwlock. This adds what follows a writer that is gone: its
// hold passes to a repairer, which runs Config.Repair and only then releases. A repairer that
// goes is such a writer too. A broken lock is released like any other, and each caller
// that gets it hands it straight on, which is how the waiters hear.

import (
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

const (
	readClass lwlock.Class = iota
	writeClass
)

type state struct {
	broken     atomic.Bool
	repairable atomic.Bool // some opener has given a Config.Repair
	repairs    atomic.Uint64
}

type core struct {
	host   park.Host
	state  *state
	lock   lwlock.Lock
	repair func() error
	damage primitive.Errors // why the lock is broken; written before state.broken
}

func (c *core) Place(l *table.Layout) {
	c.state = table.Place[state](l)
	c.lock.Place(l)
	c.damage.PlaceOne(l)
}

func (c *core) Start(host park.Host) {
	c.host = host
	if c.repair != nil {
		c.state.repairable.Store(true)
	}
	c.lock.StartLent(host)
}

// A predecessor is the start of the state in every version, and must stay so.
type predecessor struct {
	broken, repairable uint32
	_                  [table.CacheLine - 8]byte
	word               uint64 // the lwlock's
}

// upgrade leaves the lock to be repaired, if its predecessor was. Every opener does so before
// it uses the lock, so one that finds it taken knows that another has.
func (c *core) upgrade(state []byte, done *atomic.Bool) {
	if table.Fits[predecessor](state, 1) {
		if old := table.Overlay[predecessor](state); old.broken != 0 || lwlock.WasEntered(old.word) {
			c.state.repairable.CompareAndSwap(false, old.repairable != 0)
			hook.At("lock.succeed.looked")
			c.lock.Orphan()
			hook.At("lock.succeed.orphaned")
			c.host.RequestRepair() // a quicker opener may have repaired already, and would not look again
		}
	}
	done.Store(true)
}

// refusal is read with the lock held. Either Close finds that hold, or this finds the
// set closed.
func (c *core) refusal() error {
	if c.host.Closed() {
		return ErrClosed
	}
	if c.state.broken.Load() {
		return c.whyBroken()
	}
	return nil
}

// usable is whether there is no refusal, for the paths that cannot afford a call.
func (c *core) usable() bool { return !c.host.Closed() && !c.state.broken.Load() }

// whyBroken gives only the text of Repair's error, which is not the caller's own.
func (c *core) whyBroken() error { return errs.Broken(c.damageText()) }

func (c *core) damageText() string {
	return fmt.Sprint("a writer died or closed its set with the lock held; Repair: ", c.damage.Get(primitive.KnownErrors{}, 0))
}

// tryEnter leaves a closed lock alone, since a hold that has entered would be repaired.
func (c *core) tryEnter() bool {
	if c.host.Closed() || !c.lock.TryEnter(writeClass) {
		return false
	}
	if !c.usable() {
		c.lock.Leave()
		return false
	}
	return true
}

// enter hands an exclusive hold to the user, or releases it.
func (c *core) enter() error {
	if err := c.refusal(); err != nil {
		c.lock.UnlockAndWake()
		return err
	}
	if c.lock.Enter() {
		return nil
	}
	if c.host.Closed() {
		return ErrClosed
	}
	return errs.Broken("a lock changed under its holder")
}

func (c *core) enterShared() error {
	err := c.refusal()
	if err != nil {
		c.lock.RUnlock()
	}
	return err
}

func (c *core) Policy() park.RepairPolicy {
	return park.RepairPolicy{Background: true, Partial: c.repair == nil, Abandoned: c.lock.Abandoned, Poll: c.lock.Poll, Upgrade: c.upgrade}
}

func (c *core) Repair() {
	// Only the first repair can be a predecessor's, though a slow opener may ask for it again.
	if c.state.repairs.Load() != 0 || c.state.broken.Load() {
		c.lock.UndoOrphan()
	}
	c.lock.Repair()
	waitsForAnother := c.repair == nil && c.state.repairable.Load() && !c.state.broken.Load()
	if waitsForAnother || c.host.Closing() || !c.lock.Inherit() {
		return
	}
	hook.At("lock.repairer.entered")
	if !c.state.broken.Load() {
		switch err := primitive.RunRepair(c.repair); {
		case err != nil && c.host.Closing():
			return // Close may be why it failed. The hold ends with the set, and another tries.
		case err != nil:
			c.damage.Put(0, c.damage.Seal(primitive.KnownErrors{}, err))
			c.state.broken.Store(true)
		default:
			c.state.repairs.Add(1)
		}
	}
	hook.At("lock.repairer.done")
	c.lock.UnlockAndWake()
}

func (c *core) Idle(uint32) bool { return true }

func (c *core) Figures(host park.Host) (f observe.Figures) {
	c.lock.DescribeLent(host, &f)
	if c.state.broken.Load() {
		f.Broken = c.damageText()
	}
	f.Locks = []observe.Lock{c.lock.Figures(readClass, "read"), c.lock.Figures(writeClass, "write")}
	f.Repairs = new(c.state.repairs.Load())
	return f
}
