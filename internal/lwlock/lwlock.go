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
// wake, and with thousands of callers that convoy never ends. So only a waiter
// that is starving gets a hand-off; see fairness.go. Readers may pass a writer
// that waits for them only for its patience, and not at all once they have
// drained. A group grows while its leader waits here.
//
// Whatever a waiter is given before it holds the lock can be taken back, so one
// that is stopped keeps nobody out; see poll.go.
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

// spins is about as long as a running holder keeps the lock.
const spins = 300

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
	// Private work changes nothing that readers read, so they wait for it only while it runs, and never hear of it.
	Private
)

type state struct {
	word      atomic.Uint64
	work      atomic.Uint32
	rowsInUse atomic.Uint32
	// Exclusive acquisitions are counted here, on the line that they own anyway.
	acquired     [2]observe.Counter
	nextCheck    atomic.Uint64 // the count of exclusive holds from which releases ask whether the epoch is over
	woken        atomic.Uint64 // a wake
	drainingFrom atomic.Int64  // Unix nanoseconds
	epoch        atomic.Uint32
	nextWriter   atomic.Uint32

	epochEnd  atomic.Uint64 // the count of all holds at which it is, or zero once that is known
	handedOff atomic.Uint32 // a park.Stamp of when the word was last reserved, or made ready for its writer
	writing   observe.FirstSeen
}

// A row is one process's, and has a cache line to itself. So a reader writes nothing that another process's readers do.
type row struct {
	holds           atomic.Uint64 // a holder above its number of shared holds
	shared, blocked [2]atomic.Uint64
	reading         observe.FirstSeen
	_               [16]byte
}

// A Lock is one process's handle on a lock.
type Lock struct {
	host  park.Host
	state *state
	rows  []row

	readers, writers table.Marks    // waiters that need a wake
	cohorts          [2]table.Marks // all waiters, woken or not, by the parity of their epoch

	self   holder
	inside claim // of a lent lock: this holder's, once it has entered
	lent   bool  // holders are sessions, not processes
	own    *row
	doWork func(Work, *park.Wakes)
	worked *observe.Counter // see CountWorkIn

	_ [table.CacheLine]byte
	// workWakes stands in for the exclusive holder's Wakes during doWork. Passing
	// those would move every caller's to the heap. Every call reads its neighbours.
	workWakes park.Wakes
	_         [table.CacheLine]byte
}

// Place lays the lock out.
func (l *Lock) Place(layout *table.Layout) {
	l.state = table.Place[state](layout)
	l.rows = table.PlacePerProcess[row](layout)
	l.readers.Place(layout)
	l.writers.Place(layout)
	l.cohorts[0].Place(layout)
	l.cohorts[1].Place(layout)
}

// Start readies a placed lock. doWork, if not nil, does deferred work under the
// exclusive lock. The protocol's Repair must call the lock's.
func (l *Lock) Start(host park.Host, doWork func(Work, *park.Wakes)) {
	l.host, l.self, l.doWork = host, holder(host.Self()), doWork
	l.own = &l.rows[l.host.Self().Index()]
}

// Lock takes the lock exclusively.
func (l *Lock) Lock(ctx context.Context, call park.Call, class Class) (err error) {
	slept := false
	for held := false; !held; {
		if !l.swap(0, l.claimBy(call.Index(), closed)) && !l.takeSoon(call.Index()) {
			slept = true
			if err := l.awaitTurn(ctx, call); err != nil {
				return err
			}
		}
		hook.At("lock.write.claimed")
		if !l.hasReaders() {
			break
		}
		l.state.handedOff.Store(uint32(park.Now()))
		if l.store(l.claimBy(call.Index(), ready)); !l.readersLeaveSoon() {
			slept = true
			err = l.awaitReaders(ctx, call)
		}
		hook.At("lock.write.ready")
		// This fails if a poll has revoked the claim, and readers may then have entered.
		held = l.swap(l.claimBy(call.Index(), ready), l.claimBy(call.Index(), closed))
		if err != nil {
			if held {
				l.UnlockAndWake()
			}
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

func (l *Lock) tryAcquire(phase claim, holds *observe.Counter) bool {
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
		l.own.blocked[class].Add(1)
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

// awaitTurn returns with the lock claimed, unless it fails.
func (l *Lock) awaitTurn(ctx context.Context, call park.Call) error {
	index := call.Index()
	var cohort *table.Marks
	for losses := 0; ; losses++ {
		cohort = l.joinCohort(cohort, index, losses)
		l.writers.Add(index)
		l.answerWake()
		hook.At("lock.write.queued")
		l.NoteHolds()
		err := call.Await(ctx, func() bool {
			// A release that came before the mark has woken nobody.
			c := l.load()
			return c == 0 || c == reservation(index) || !l.writers.Has(index)
		})
		hook.At("lock.write.awake")
		l.writers.Remove(index)
		if err != nil {
			cohort.Remove(index) // before the attempt, which finds any reservation
		}
		// Before the attempt: whoever holds the lock then must wake the next.
		answered := l.answerWake()
		hook.At("lock.write.unqueued")
		taken := l.takeSoon(index)
		l.forgetWake(answered, index)
		switch {
		case err == nil && taken:
			cohort.Remove(index)
			return nil
		case taken:
			// This caller may have had the one wake of a release: pass it on.
			l.UnlockAndWake()
		}
		if err != nil {
			return err
		}
	}
}
