// Package procarray tracks running transactions as PostgreSQL's proc array
// does: it assigns IDs, takes snapshots, ends transactions by group clear, and lets
// one wait for another to end.
//
// Taking an ID is one atomic addition, and a snapshot copies a bitmap without a lock.
// Ending a transaction needs the array's lock exclusively. A caller that finds
// it busy joins a group, whose leader ends them all under one hold and wakes
// them in one batch. An uncontended commit makes no system call and allocates
// nothing.
//
// If a snapshot sees a transaction as ended, it also sees every transaction
// that had ended before any snapshot of that one's was taken. The array knows
// only that a transaction ended: whether it committed is for the engine's log
// to say. So the transaction of a process that dies stays running until
// Config.Resolve has settled that.
package procarray

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

// An ID names a transaction. IDs rise by one and never wrap, but the repair after a death
// may skip a few. Zero is no ID.
type ID uint64

// maxFirstID leaves more IDs than any machine can use.
const maxFirstID = 1 << 63

var (
	// ErrClosed means that the Proc has left, or the array's set was closed.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that a member went with a transaction open and Config.Resolve did
	// not settle it, or that the shared state is damaged.
	ErrBroken = errs.ErrBroken
	// ErrEnding means that a Commit or Abort failed, and must be called again
	// before the Proc does anything else but leave.
	ErrEnding = errs.New("procarray: the last Commit or Abort has not finished")
	// ErrNotAssigned means that Wait was given zero, or an ID that no transaction has had yet.
	ErrNotAssigned = errs.New("procarray: the ID has not been assigned")
	// ErrOwnTransaction means that Wait was given the ID of the caller's own open transaction.
	ErrOwnTransaction = errs.New("procarray: a transaction cannot wait for itself")
)

// Config describes an array.
type Config struct {
	// FirstID is the first ID to assign, at most 2^63; all lower ones count as
	// ended, unless they are in doubt. After a restart, give one more than the log's last. Zero means 1.
	//
	// An array that has passed it stays as it is. So does one that is in use: one
	// that has a member, or whose FirstID came from a process that still has the
	// set open. Otherwise the array skips to it.
	FirstID ID

	// Resolve settles the fate of a transaction that is in doubt: one that had an ID when its
	// process died or closed the set. The ID stays running until Resolve has returned nil,
	// and everybody else carries on. So return only once the engine's answer for it can no
	// longer change: its commit record is durable and confirmed, or will never be written.
	// To be sure of that, first send an empty item through the log's group or pipeline,
	// which takes nothing of the dead process's after that.
	//
	// It runs in one surviving process, for one ID at a time. If that process dies in turn,
	// another runs it again. If it fails, panics or calls runtime.Goexit, the array is broken
	// for good; but if its process has begun to close the set or the segment, which ends
	// ctx, another runs it again. If any opener ever gave one, the ID waits for a process
	// that has one. If none did, the array is broken: where no other process can finish a
	// member's commit, give a function that returns nil. An upgrade that makes the array
	// anew ends the IDs in doubt without it.
	//
	// It runs on a goroutine of the library's, perhaps before Open returns, so open what it
	// uses first, and give it a slot of its own through With. Segment.Recover and Close wait
	// for it, and it must call neither. If a process gives two for one name, the first is used.
	Resolve func(ctx context.Context, id ID) error
}

const (
	sharedClass lwlock.Class = iota
	exclusiveClass
)

type state struct {
	// Guarded by the array lock, but for their first values.
	xmax        atomic.Uint64   // the latest completed ID + 1
	completions observe.Counter // rises in every hold that changes xmax or the gaps
	gaps        gapState
	waitlist    waitlistState
	_           [8]byte

	nextID  atomic.Uint64 // at nextIDAt
	decider atomic.Uint32 // the session whose FirstID holds

	oldest  observe.FirstSeen
	notedAt atomic.Int64  // see NoteHolds
	horizon atomic.Uint64 // the most that OldestXmin has returned
}

// A member is a slot's state.
type member struct {
	generation atomic.Uint32 // of the slot that joined; 0 if none; or left
	xmin       atomic.Uint64
	id         atomic.Uint64 // 0 if none; or revoked
}

const (
	// left marks a member whose transaction is yet to be aborted. It is even, so it matches no slot.
	left = 2
	// revoked keeps a member from recording an ID that it may have taken. See rebuild.
	revoked = math.MaxUint64
)

// running returns the member's ID, or 0.
func (m *member) running() ID {
	if id := m.id.Load(); id != revoked {
		return ID(id)
	}
	return 0
}

type core struct {
	cfg    Config
	host   park.Host
	view   primitive.View[*core] // for calls on a slot that comes from outside
	state  *state
	lock   lwlock.Lock // shared to read the running set, exclusive to shrink it
	clears *group.Group[ending]
	delay  func() // nil but in the benchmark

	members table.Sparse[member]
	leavers table.Marks // where to look for members that have left
	gaps    gaps
	doubts  doubts

	waiters  table.Table[waiter]
	changed  table.Marks // where to look for waits that have begun or been withdrawn
	waitlist waitlist
	wakes    park.Wakes // owed by the exclusive lock's holder, and guarded by that
}

func (c *core) Place(l *table.Layout) {
	c.state = table.Place[state](l)
	c.lock.Place(l)
	c.members.Place(l)
	c.leavers.Place(l)
	c.gaps.place(l)
	c.doubts.place(l)
	c.waiters.Place(l)
	c.changed.Place(l)
	c.waitlist.place(l, &c.waiters)
}

func (c *core) Start(host park.Host) {
	c.host, c.gaps.state, c.waitlist.state = host, &c.state.gaps, &c.state.waitlist
	if c.state.xmax.CompareAndSwap(0, uint64(max(c.cfg.FirstID, 1))) && c.cfg.FirstID != 0 {
		c.state.decider.Store(uint32(host.Session()))
	}
	c.state.nextID.CompareAndSwap(0, c.state.xmax.Load())
	if c.cfg.Resolve != nil {
		c.doubts.resolvable.Store(true)
	}
	c.lock.Start(host, c.doWork)
	c.lock.AdmitReaders()
	c.lock.CountWorkIn(&c.state.completions)
}

func (c *core) Repair() {
	c.lock.Repair()
	c.startResolver()
}

// Policy keeps Repair inline. Resolve runs through Host.Background, so that Open does not wait for it.
func (c *core) Policy() park.RepairPolicy {
	return park.RepairPolicy{Partial: c.cfg.Resolve == nil, Runs: &c.members.Runs, Poll: c.poll, AfterHalt: c.lock.Resume, Upgrade: c.upgrade}
}

func (c *core) poll() {
	c.lock.Poll()
	c.NoteHolds()
}

func (c *core) Idle(index uint32) bool {
	return c.members.At(index).generation.Load() == 0 && c.waiters.At(index).awaited.Load() == 0
}

type reporter = observe.Reporter

// An Array is a set of processes or goroutines that run transactions. It is
// safe for concurrent use.
type Array struct {
	reporter
	view primitive.View[*core]
}

// New returns an Array for one process.
func New(cfg Config) (*Array, error) { return Open(primitive.Private(), "", cfg) }

// Open returns the Array called name on set, creating it if need be. It also
// uses the name with ".clear" appended. On a set in ordinary memory, every call
// makes a new Array.
func Open(set *sema.Set, name string, cfg Config) (*Array, error) {
	a := new(Array)
	if err := a.open(set, name, cfg); err != nil {
		return nil, fmt.Errorf("procarray: open %q: %w", name, err)
	}
	return a, nil
}

func (a *Array) open(set *sema.Set, name string, cfg Config) (err error) {
	if cfg.FirstID > maxFirstID {
		return fmt.Errorf("FirstID %d is above 2^63", cfg.FirstID)
	}
	c := &core{cfg: cfg}
	if a.view, a.reporter, err = primitive.Open(set, name, kind.Kind{Family: kind.Array}, c); err != nil {
		return err
	}
	c.view = a.view
	c.clears, err = group.Open(set, name+".clear", group.Config[ending]{
		Enter: func(ctx context.Context, leader *sema.Slot) error {
			if c.delay != nil {
				c.delay()
			}
			return c.view.With(leader).Call(ctx, func(call park.Call) error { return c.lock.Lock(ctx, call, exclusiveClass) })
		},
		Run:    c.endAll,
		Exit:   c.unlock,
		Repair: func() error { return nil }, // the lock's repair does it; the members ask again
	})
	if err == nil {
		c.honourFirstID()
	}
	return err
}

// Size returns the segment space that Open needs on a set with that many slots.
func Size(slots int) int { return primitive.Size(slots, new(core)) + group.Size[ending](slots) }

// With returns a view of a that sleeps on slot, for the goroutine that owns
// it. Without one, each call and each Proc borrows a slot from the set, and can
// fail with [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (a *Array) With(slot *sema.Slot) *Array {
	return &Array{a.reporter, a.view.With(slot)}
}

// InProgress reports whether the transaction has been assigned and has not ended. It
// costs the shared lock, and what [Snapshot.Visible] does.
func (a *Array) InProgress(ctx context.Context, id ID) (found bool, err error) {
	c := a.view.Core
	err = read(ctx, a.view, func() { found = c.isRunning(id) })
	return found, err
}

// isRunning needs the lock.
func (c *core) isRunning(id ID) bool {
	gaps := c.gaps.set()
	return gaps.has(id) || ID(c.state.xmax.Load()) <= id && id < ID(c.state.nextID.Load())
}

// OldestXmin returns an ID below which every transaction has ended, for every
// snapshot that an open transaction has not released, and every later one. It reads every member.
func (a *Array) OldestXmin(ctx context.Context) (oldest ID, err error) {
	c := a.view.Core
	err = read(ctx, a.view, func() {
		gaps := c.gaps.set()
		running := gaps.lowest(ID(c.state.xmax.Load()))
		oldest = running
		for _, m := range c.members.All() {
			if xmin := ID(m.xmin.Load()); xmin != 0 {
				oldest = min(oldest, xmin)
			}
		}
		oldest = min(c.raiseHorizon(oldest), running) // whatever damage says
	})
	return oldest, err
}

// raiseHorizon keeps OldestXmin from falling to an xmin that a snapshot has shown and will take back.
func (c *core) raiseHorizon(to ID) ID {
	for {
		horizon := c.state.horizon.Load()
		if ID(horizon) >= to || c.state.horizon.CompareAndSwap(horizon, uint64(to)) {
			return max(ID(horizon), to)
		}
	}
}

// DelayLock is for the benchmark; see primitive.DelayLock.
func (c *core) DelayLock(wait func()) { c.delay = wait }

// HoldShared is for the benchmark; see primitive.HoldShared.
func (c *core) HoldShared(ctx context.Context, slot *sema.Slot, during func()) error {
	return read(ctx, c.view.With(slot), during)
}

// read runs f under the shared lock.
func read(ctx context.Context, view primitive.View[*core], f func()) error {
	return view.Call(ctx, func(call park.Call) error {
		if err := view.Core.doubts.refusal(); err != nil {
			return err
		}
		if err := view.Core.lock.RLock(ctx, call, sharedClass); err != nil {
			return err
		}
		defer view.Core.lock.RUnlock()
		f()
		return nil
	})
}
