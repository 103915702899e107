// Package lwlock is a shared/exclusive lock that can live in a segment, and
// that survives the death of a holder or a waiter at any instruction.
//
// One word names the writer and its process. Readers count themselves in a row
// per process, so a dead process's holds can be struck out exactly. A writer
// sets the word and then looks at the rows; a reader raises its row and then
// looks at the word; at least one sees the other.
//
// A release frees the lock and wakes every reader and one writer, who compete
// with newcomers. Handing the lock to a sleeper would leave it idle for a whole
// wake, and with thousands of callers that convoy never ends. Two rules keep
// this fair:
//   - Readers may pass a waiting writer only for its patience, and not at all
//     once they have drained. A group grows while its leader waits here.
//   - A caller that has lost maxLosses times is starving. Releases then reserve
//     the lock for starving callers in turn.
//
// Work can be left for the lock's next holder (see Defer). That is how a repair
// reaches what the lock guards without ever waiting for it.
package lwlock

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

const (
	maxLosses = 4
	// spins is about as long as a running holder keeps the lock.
	spins = 300
	// quietHolds is how many holds may pass a woken writer before another is woken.
	quietHolds = 1024
)

// A Class separates the counts of two kinds of caller.
type Class uint8

// Work is what the lock's next holder has been left to do.
type Work uint32

const (
	// Routine work finds the guarded state consistent.
	Routine Work = 1 << iota
	// Repair follows a departure. The state may be half changed, and may name
	// slots that are no longer owned.
	Repair
)

type state struct {
	word         atomic.Uint64
	work         atomic.Uint32
	rowsInUse    atomic.Uint32
	drainingFrom atomic.Int64 // Unix nanoseconds
	nextWriter   atomic.Uint32
	nextStarving atomic.Uint32
	quietUntil   atomic.Uint64 // see writerIsComing
	// Exclusive acquisitions are counted here, on the line that they own anyway.
	acquired [2]observe.Tally
	writing  observe.Witness
}

type counts struct {
	shared, blocked [2]atomic.Uint64
	reading         observe.Witness
	_               [24]byte
}

// A Lock is one process's handle on a lock.
type Lock struct {
	host   park.Host
	state  *state
	rows   []atomic.Uint64 // a holder above its number of shared holds
	counts []counts

	readers, writers, starving table.Marks

	self      holder
	lent      bool // holders are openings of the set, not processes
	row       *atomic.Uint64
	ownCounts *counts
	doWork    func(Work, *park.Wakes)
	// workWakes stands in for the exclusive holder's Wakes during doWork. Passing
	// those would move every caller's to the heap.
	workWakes park.Wakes
}

// Place lays the lock out.
func (l *Lock) Place(layout *table.Layout) {
	l.state = table.Place[state](layout)
	l.rows = table.PlacePerProcess[atomic.Uint64](layout)
	l.counts = table.PlacePerProcess[counts](layout)
	l.readers.Place(layout)
	l.writers.Place(layout)
	l.starving.Place(layout)
}

// Start readies a placed lock. doWork, if not nil, does deferred work under the
// exclusive lock. The protocol's Repair must call the lock's.
func (l *Lock) Start(host park.Host, doWork func(Work, *park.Wakes)) {
	l.host, l.self, l.doWork = host, holder(host.Self()), doWork
	l.ownCounts = &l.counts[l.host.Self().Index()]
}

// Lock takes the lock exclusively.
func (l *Lock) Lock(ctx context.Context, call park.Call, class Class) (err error) {
	slept := false
	if !l.swap(0, l.claimBy(call.Index(), closed)) {
		if slept, err = l.awaitTurn(ctx, call); err != nil {
			return err
		}
	}
	hook.At("lock.write.claimed")
	if l.hasReaders() && !l.readersLeaveSoon() {
		slept = true
		if err := l.awaitReaders(ctx, call); err != nil {
			l.UnlockAndWake()
			return err
		}
	}
	l.state.acquired[class].Count()
	l.countBlock(class, slept)
	l.host.SyncRace()
	l.catchUp()
	return nil
}

// TryLock takes the lock exclusively if that needs no waiting.
func (l *Lock) TryLock(class Class) bool {
	if l.tryAcquire(closed, &l.state.acquired[class]) {
		l.catchUp()
		return true
	}
	return false
}

// TryLockSoon is TryLock for a caller that would rather spin for a moment than fail.
func (l *Lock) TryLockSoon(class Class) bool {
	for range spins {
		if l.load() == 0 && l.TryLock(class) {
			return true
		}
	}
	return false
}

// LongestHold is how long a lock that users do not hold is waited for by a caller that has
// no context, or no slot. Only a process that is stopped keeps one for so long.
const LongestHold = time.Second

// YieldUntil is for a caller that has no slot to sleep on. It reports whether try succeeded
// before ctx ended, the set was closed or LongestHold had passed.
func (l *Lock) YieldUntil(ctx context.Context, try func() bool) bool {
	for start := time.Now(); !try(); runtime.Gosched() {
		if ctx.Err() != nil || l.host.Closed() || time.Since(start) > LongestHold {
			return false
		}
	}
	return true
}

func (l *Lock) tryAcquire(phase claim, holds *observe.Tally) bool {
	if l.load() != 0 || l.hasReaders() {
		return false
	}
	hook.At("lock.try.checked")
	if !l.swap(0, l.claimBy(noSlot, phase)) {
		return false
	}
	hook.At("lock.try.claimed")
	// A reader that came before the claim has not seen it.
	if l.hasReaders() {
		l.unlockAndWake(false)
		return false
	}
	holds.Count()
	l.host.SyncRace()
	return true
}

func (l *Lock) countBlock(class Class, slept bool) {
	if slept {
		l.ownCounts.blocked[class].Add(1)
		l.NoteHolds() // others may be asleep, and so will not
	}
}

// take claims the lock if it is free or reserved for index.
func (l *Lock) take(index uint32) bool {
	c := l.load()
	return (c == 0 || c == reservation(index)) && l.swap(c, l.claimBy(index, closed))
}

func (l *Lock) takeSoon(index uint32) bool {
	for range spins {
		if l.take(index) {
			return true
		}
	}
	return false
}

func (l *Lock) awaitTurn(ctx context.Context, call park.Call) (slept bool, err error) {
	index := call.Index()
	if l.takeSoon(index) {
		return false, nil
	}
	for losses := 0; ; losses++ {
		queue := &l.writers
		if losses >= maxLosses {
			queue = &l.starving
		}
		queue.Add(index)
		l.expectNoWriter() // the one that was woken may be stopped
		hook.At("lock.write.queued")
		l.NoteHolds()
		err := call.Await(ctx, func() bool {
			// A release that came before the mark has woken nobody.
			c := l.load()
			return c == 0 || c == reservation(index) || !queue.Has(index)
		})
		hook.At("lock.write.awake")
		queue.Remove(index)
		// Before the attempt: whoever holds the lock then must wake the next.
		l.expectNoWriter()
		hook.At("lock.write.unqueued")
		switch taken := l.takeSoon(index); {
		case err == nil && taken:
			return true, nil
		case taken:
			// This caller may have had the one wake of a release: pass it on.
			l.UnlockAndWake()
		}
		if err != nil {
			return true, err
		}
	}
}
