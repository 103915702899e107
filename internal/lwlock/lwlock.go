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
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/shm"
)

// A claim is the lock's word. Zero is free.
//
//	bits 32-63  the writer's process
//	bits  2-31  its slot
//	bits  0-1   the phase
//
//	from      to        by
//	free      closed    a writer
//	closed    draining  that writer, finding that readers stay
//	draining  closed    that writer or the last reader, once the readers are out
//	closed    reserved  a release that finds a caller starving
//	reserved  closed    that caller, or the release if the caller has left
//	closed    free      any other release; also from draining, if the writer gives up
//	any       closed    a repair, if the lock is reserved or its writer is dead
type claim uint64

const (
	draining claim = 1 + iota // the writer waits for readers, and more may enter
	closed                    // no reader may enter; the writer holds the lock once they are out
	reserved                  // free for readers, and for the one writer named

	phaseMask  = 3
	indexShift = 2
)

// noSlot is the index of a holder that never waits.
const noSlot = table.MaxSlots

func (c claim) phase() claim         { return c & phaseMask }
func (c claim) index() uint32        { return uint32(c) >> indexShift }
func (c claim) process() shm.Process { return shm.Process(c >> 32) }

func reservation(index uint32) claim { return claim(index)<<indexShift | reserved }

func (l *Lock) claimBy(index uint32, phase claim) claim {
	return claim(l.host.Self())<<32 | claim(index)<<indexShift | phase
}

const (
	maxLosses = 4
	// spins is about as long as a running holder keeps the lock.
	spins = 300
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
	// Exclusive acquisitions are counted here, on the line that they own anyway.
	acquired [2]atomic.Uint64
}

type counts struct {
	shared, blocked [2]atomic.Uint64
	_               [32]byte
}

// A Lock is one process's handle on a lock.
type Lock struct {
	host   park.Host
	state  *state
	rows   []atomic.Uint64 // a shm.Process above its number of shared holds
	counts []counts

	readers, writers, starving table.Marks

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
	l.host, l.doWork = host, doWork
	l.ownCounts = &l.counts[l.host.Self().Index()]
}

func (l *Lock) load() claim   { return claim(l.state.word.Load()) }
func (l *Lock) store(c claim) { l.state.word.Store(uint64(c)) }
func (l *Lock) swap(old, new claim) bool {
	return l.state.word.CompareAndSwap(uint64(old), uint64(new))
}

// Lock takes the lock exclusively.
func (l *Lock) Lock(ctx context.Context, call park.Call, class Class) (err error) {
	slept := false
	if !l.swap(0, l.claimBy(call.Index(), closed)) {
		if slept, err = l.awaitTurn(ctx, call); err != nil {
			return err
		}
	}
	pause.At("lock.write.claimed")
	if l.hasReaders() && !l.readersLeaveSoon() {
		slept = true
		if err := l.awaitReaders(ctx, call); err != nil {
			l.UnlockAndWake()
			return err
		}
	}
	l.entered(class, slept)
	return nil
}

// TryLock takes the lock exclusively if that needs no waiting.
func (l *Lock) TryLock(class Class) bool {
	if l.tryAcquire() {
		l.entered(class, false)
		return true
	}
	return false
}

// TryLockSoon is TryLock for a caller that would rather spin for a moment than fail.
func (l *Lock) TryLockSoon(class Class) bool {
	for range spins {
		if l.load() == 0 {
			return l.TryLock(class)
		}
	}
	return false
}

func (l *Lock) tryAcquire() bool {
	if l.load() != 0 || l.hasReaders() || !l.swap(0, l.claimBy(noSlot, closed)) {
		return false
	}
	pause.At("lock.try.claimed")
	// A reader that came before the claim has not seen it.
	if l.hasReaders() {
		var wakes park.Wakes
		l.release(&wakes)
		wakes.Flush()
		return false
	}
	return true
}

func (l *Lock) entered(class Class, slept bool) {
	l.state.acquired[class].Add(1)
	l.countBlock(class, slept)
	l.host.SyncRace()
	if l.state.work.Load() != 0 {
		var wakes park.Wakes
		l.work(&wakes)
		wakes.Flush()
	}
}

func (l *Lock) countBlock(class Class, slept bool) {
	if slept {
		l.ownCounts.blocked[class].Add(1)
	}
}

// take claims the lock if it is free or reserved for index.
func (l *Lock) take(index uint32) bool {
	c := l.load()
	return (c == 0 || c == reservation(index)) && l.swap(c, l.claimBy(index, closed))
}

func (l *Lock) awaitTurn(ctx context.Context, call park.Call) (slept bool, err error) {
	index := call.Index()
	for range spins {
		if l.take(index) {
			return false, nil
		}
	}
	for losses := 0; ; losses++ {
		queue := &l.writers
		if losses >= maxLosses {
			queue = &l.starving
		}
		queue.Add(index)
		pause.At("lock.write.queued")
		err := call.Await(ctx, func() bool {
			// A release that came before the mark has woken nobody.
			c := l.load()
			return c == 0 || c == reservation(index) || !queue.Has(index)
		})
		pause.At("lock.write.awake")
		queue.Remove(index)
		pause.At("lock.write.unqueued")
		switch taken := l.take(index); {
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

// Unlock releases the exclusive lock, and adds the wakes that this owes to wakes.
func (l *Lock) Unlock(wakes *park.Wakes) {
	l.release(wakes)
	// Defer may have found the lock held, and left its work to this holder.
	l.finishWork(wakes)
}

// UnlockAndWake is Unlock for a caller with no wakes of its own.
func (l *Lock) UnlockAndWake() {
	var wakes park.Wakes
	l.Unlock(&wakes)
	wakes.Flush()
}

func (l *Lock) release(wakes *park.Wakes) {
	l.host.SyncRace()
	pause.At("lock.release.entered")
	if l.starving.Any() && l.reserve(wakes) {
		l.wakeAll(&l.readers, wakes)
		return
	}
	l.store(0)
	pause.At("lock.release.freed")
	l.wakeAll(&l.readers, wakes)
	l.wakeAll(&l.starving, wakes) // any that came too late for a reservation
	if l.writers.Any() {
		l.host.Step(func() { l.wakeWriter(wakes) })
	}
}

func (l *Lock) wakeWriter(wakes *park.Wakes) {
	for l.writers.Any() {
		index, found := l.writers.Next(l.state.nextWriter.Load())
		if !found {
			return // any that came during the search will find the lock free
		}
		if l.writers.Remove(index) {
			l.state.nextWriter.Store(index + 1)
			wakes.Add(l.host, index)
			return
		}
	}
}

// reserve passes the lock to the next starving caller, if there is one.
func (l *Lock) reserve(wakes *park.Wakes) bool {
	for {
		index, found := l.starving.Next(l.state.nextStarving.Load())
		if !found {
			return false
		}
		l.state.nextStarving.Store(index + 1)
		pause.At("lock.reserve.chosen")
		l.store(reservation(index))
		pause.At("lock.reserve.stored")
		// It may have left before it could see the reservation.
		if l.starving.Has(index) || !l.swap(reservation(index), l.claimBy(noSlot, closed)) {
			wakes.Add(l.host, index)
			return true
		}
	}
}

func (l *Lock) wakeAll(queue *table.Marks, wakes *park.Wakes) {
	if queue.Any() {
		l.host.Step(func() { queue.Drain(func(index uint32) { wakes.Add(l.host, index) }) })
	}
}

// Figures sums one class's counts over all processes.
func (l *Lock) Figures(class Class, name string) observe.Lock {
	figures := observe.Lock{Name: name}
	for i := range l.counts {
		figures.Blocked += l.counts[i].blocked[class].Load()
		figures.Acquired += l.counts[i].shared[class].Load()
	}
	figures.Acquired += l.state.acquired[class].Load() // last, so that Blocked is never above it
	return figures
}
