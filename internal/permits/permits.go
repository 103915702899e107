// Package permits is the protocol of sema.Weighted.
//
// Each process has an account of two sums: the permits granted to it, and those that it
// has returned. The accounts are the truth. A grant or a return is one store to one of
// them, so whenever a process dies, what it had is known exactly.
//
// Grants are made under the lock, whose holder keeps a total of what is out, and a list of
// waiters in order of arrival. A repair rebuilds both. A return takes no lock unless someone
// waits: it is credited to the total later, by whoever finds too few permits. Until then its
// process can retake it with no lock either, so while there are enough for all, processes
// write to no cache line in common.
//
// One word for the total, changed by compare-and-swap, lost to this. It cannot change
// together with an account, so after a death it must be counted again, and that has to wait
// for every live process that is between the two.
package permits

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

type state struct {
	awaited       atomic.Bool // the list has a waiter; set before its search of the accounts
	searched      atomic.Bool // a search is under way
	accountsInUse atomic.Uint32
	reclaimed     atomic.Uint64
	stalled       observe.FirstSeen
	_             [32]byte

	// Guarded by the lock.
	out        uint64 // granted, less credited
	arrivals   atomic.Uint64
	head, tail link
	grant      grantInProgress
	turns      observe.Counter // grants, and times that the list ceased to be empty
}

// A Pool is one process's handle on a number of permits.
type Pool struct {
	size     uint64
	shared   bool
	host     park.Host
	state    *state
	lock     lwlock.Lock
	accounts []account
	own      *account

	entries     table.Sparse[entry]
	withdrawals table.Marks // where to look for withdrawn entries

	// Guarded by the lock.
	tangled bool // the list is damaged
	dummy   entry
}

// New returns an unopened Pool.
func New(size uint64) *Pool { return &Pool{size: size} }

// Place implements park.Protocol.
func (p *Pool) Place(l *table.Layout) {
	p.shared = l.Shared()
	p.state = table.Place[state](l)
	p.lock.Place(l)
	p.accounts = table.PlacePerProcess[account](l)
	p.entries.Place(l)
	p.withdrawals.Place(l)
}

// Start implements park.Protocol.
func (p *Pool) Start(host park.Host) {
	p.host, p.own = host, &p.accounts[host.Self().Index()]
	p.lock.Start(host, func(work lwlock.Work, wakes *park.Wakes) {
		if work&lwlock.Repair != 0 {
			p.rebuild()
		}
		p.withdrawals.Drain(p.unlinkIfWithdrawn)
		p.creditAll()
		p.serve(wakes)
	})
}

// Acquire takes n permits. If it must wait, it does so on a slot of h.
func (p *Pool) Acquire(ctx context.Context, h park.Handle, n uint64) error {
	if err := h.Refusal(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if n > p.size {
		return h.Call(ctx, func(call park.Call) error { return call.Await(ctx, func() bool { return false }) })
	}
	if p.retake(n) || !p.state.awaited.Load() && p.try(ctx, h, n) {
		return p.keepUnlessEnded(ctx, n)
	}
	return h.Wait(ctx,
		func(call park.Call) (park.Pending, error) { return p.join(ctx, call, n) },
		func(call park.Call, cause error) error { return p.leave(ctx, call, n, cause) })
}

// keepUnlessEnded follows a grant. As in x/sync, a context that has ended outranks one:
// the permits may have been released only after it ended.
func (p *Pool) keepUnlessEnded(ctx context.Context, n uint64) error {
	err := ctx.Err()
	if err != nil {
		p.Release(n)
	}
	return err
}

// TryAcquire takes n permits if they are free and nobody waits.
func (p *Pool) TryAcquire(h park.Handle, n uint64) bool {
	if h.Refusal() != nil {
		return false
	}
	if p.retake(n) {
		return true
	}
	if p.lock.TryLockSoon(0) {
		return p.takeAndUnlock(n)
	}
	ctx := context.Background()
	if p.shared {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lwlock.LongestHold)
		defer cancel()
	}
	return p.tryBusy(ctx, h, n)
}

func (p *Pool) try(ctx context.Context, h park.Handle, n uint64) bool {
	if p.lock.TryLockSoon(0) {
		return p.takeAndUnlock(n)
	}
	return p.tryBusy(ctx, h, n)
}

// tryBusy waits for the lock, with a slot or without. Free permits must not be refused, or
// queue for a slot, because another caller is in its few instructions.
func (p *Pool) tryBusy(ctx context.Context, h park.Handle, n uint64) (taken bool) {
	err := h.Call(park.NoWait, func(call park.Call) error {
		taken = p.lock.Lock(ctx, call, 0) == nil && p.takeAndUnlock(n)
		return nil
	})
	if errors.Is(err, park.ErrNoSlots) {
		p.lock.YieldUntil(ctx, func() bool {
			locked := p.lock.TryLockSoon(0)
			taken = locked && p.takeAndUnlock(n)
			return locked || p.state.awaited.Load()
		})
	}
	return taken
}

func (p *Pool) takeAndUnlock(n uint64) bool {
	taken := p.take(n)
	p.lock.UnlockAndWake()
	return taken
}

// Release returns n permits, and reports whether this process had them or has closed the set.
func (p *Pool) Release(n uint64) bool {
	p.host.SyncRace()
	if !p.giveBack(n) {
		return p.host.Closed()
	}
	hook.At("permits.release.returned")
	// Either the first waiter's search finds the return, or this finds the waiter.
	if p.state.awaited.Load() {
		p.serveAfterReturn()
	}
	return true
}

func (p *Pool) serveAfterReturn() {
	if !p.lock.TryLock(0) {
		p.lock.Defer(lwlock.Routine)
		return
	}
	var wakes park.Wakes
	p.host.BeginStep()
	p.credit(p.own)
	p.serve(&wakes)
	p.lock.Unlock(&wakes)
	wakes.Flush()
	p.host.EndStep()
}

var errDamaged = errs.Broken("a weighted semaphore's entry changed under its waiter")

// Idle implements park.Protocol.
func (p *Pool) Idle(index uint32) bool {
	status := p.entries.At(index).status.Load()
	return status != withdrawn && !isWaiting(status)
}

// stallKey stays the same while there are waiters and none is served. Every permit that
// is held was then taken before it was first seen.
func (p *Pool) stallKey() uint64 {
	if !p.state.awaited.Load() {
		return observe.NoKey
	}
	return p.state.turns.Load()
}

// NoteHolds dates a queue that stands still.
func (p *Pool) NoteHolds() { p.state.stalled.Note(p.stallKey()) }

// Figures implements park.Protocol.
func (p *Pool) Figures(host park.Host) (f observe.Figures) {
	f.Capacity, f.Permits = p.size, &observe.Permits{Waits: p.state.arrivals.Load(), Reclaimed: p.state.reclaimed.Load()}
	age := p.state.stalled.Age(p.stallKey())
	for i := range p.inUse() {
		if a := &p.accounts[i]; a.held() != 0 {
			hold := observe.Hold{Role: observe.Permit, Process: host.Opener(a.session()), Count: min(a.held(), p.size), Age: age}
			f.Holds = append(f.Holds, hold)
			f.Taken = min(f.Taken+hold.Count, p.size) // a permit can move between two reads
		}
	}
	for index, e := range p.entries.All() {
		if status := e.status.Load(); isWaiting(status) && host.Owned(index, uint32(status>>32)) {
			host.AddWaiter(&f, index)
		}
	}
	f.Permits.Waiters = f.WaiterCount()
	p.lock.Describe(host, &f)
	return f
}
