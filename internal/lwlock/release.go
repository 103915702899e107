package lwlock

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

// Unlock releases the exclusive lock, and adds the wakes that this owes to wakes.
func (l *Lock) Unlock(wakes *park.Wakes) {
	l.release(wakes)
	// Defer may have found the lock held, and left its work to this holder.
	l.finishWork(wakes)
}

// UnlockAndWake is Unlock for a caller with no wakes of its own. It needs no slot and
// no Step: if it dies before it begins one, the lock is Abandoned.
func (l *Lock) UnlockAndWake() { l.unlockAndWake(true) }

func (l *Lock) unlockAndWake(doWork bool) {
	freed := l.freeUnlessStarving()
	if !freed || l.owesWakes() || l.state.work.Load() != 0 {
		l.finishRelease(freed, doWork)
	}
}

func (l *Lock) finishRelease(freed, doWork bool) {
	var wakes park.Wakes
	l.host.BeginStep()
	l.wakeSuccessors(freed, &wakes)
	if doWork {
		l.finishWork(&wakes)
	}
	wakes.Flush()
	l.host.EndStep()
}

func (l *Lock) release(wakes *park.Wakes) { l.wakeSuccessors(l.freeUnlessStarving(), wakes) }

func (l *Lock) freeUnlessStarving() bool {
	l.host.SyncRace()
	hook.At("lock.release.entered")
	if l.starving.Any() {
		return false
	}
	l.passOn(0)
	hook.At("lock.release.freed")
	return true
}

// isAwaited is true whenever owesWakes is, and is small enough to be inlined.
func (l *Lock) isAwaited() bool { return l.readers.Any() || l.starving.Any() || l.writers.Any() }

func (l *Lock) owesWakes() bool {
	return l.readers.Any() || l.starving.Any() || l.writers.Any() && !l.writerIsComing()
}

// writerIsComing reports whether a writer was woken, not long ago, and has yet to run. It
// will take the lock or find a later holder, so a release need not wake another.
func (l *Lock) writerIsComing() bool { return l.exclusiveHolds() < l.state.quietUntil.Load() }

func (l *Lock) exclusiveHolds() uint64 {
	return l.state.acquired[0].Load() + l.state.acquired[1].Load()
}

func (l *Lock) expectNoWriter() {
	if l.state.quietUntil.Load() != 0 {
		l.state.quietUntil.Store(0)
	}
}

func (l *Lock) wakeSuccessors(freed bool, wakes *park.Wakes) {
	if !freed {
		if l.reserve(wakes) {
			l.wakeAll(&l.readers, wakes)
			return
		}
		l.passOn(0)
	}
	l.wakeAll(&l.readers, wakes)
	l.wakeAll(&l.starving, wakes) // any that came too late for a reservation
	if l.writers.Any() && !l.writerIsComing() {
		l.host.Step(func() { l.wakeWriter(wakes) })
	}
}

func (l *Lock) wakeWriter(wakes *park.Wakes) {
	for l.writers.Any() {
		index, found := l.writers.Next(l.state.nextWriter.Load())
		if !found {
			return // any that came during the search will find the lock free
		}
		hook.At("lock.release.found")
		// Before the unmarking, after which the writer may run and clear this.
		l.state.quietUntil.Store(l.exclusiveHolds() + quietHolds)
		hook.At("lock.release.chosen")
		if l.writers.Remove(index) {
			l.state.nextWriter.Store(index + 1)
			wakes.Add(l.host, index)
			return
		}
		// It has left. Search again, for any whose release relied on this one. A writer
		// that queues later clears quietUntil itself.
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
		hook.At("lock.reserve.chosen")
		if !l.passOn(reservation(index)) {
			return false
		}
		hook.At("lock.reserve.stored")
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
