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
	freed := l.tryFree()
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

func (l *Lock) release(wakes *park.Wakes) { l.wakeSuccessors(l.tryFree(), wakes) }

// tryFree frees the lock, unless a waiter may be starving.
func (l *Lock) tryFree() bool {
	l.host.SyncRace()
	hook.At("lock.release.entered")
	if l.checkIsDue() {
		return false
	}
	l.passOn(0)
	hook.At("lock.release.freed")
	return true
}

func (l *Lock) owesWakes() bool {
	return l.readers.Any() || l.writers.Any() && !l.loadWake().isPending()
}

func (l *Lock) wakeSuccessors(freed bool, wakes *park.Wakes) {
	if !freed {
		if l.handOff(wakes) {
			l.wakeAll(&l.readers, wakes)
			return
		}
		l.passOn(0)
	}
	l.wakeAll(&l.readers, wakes)
	if l.writers.Any() && !l.loadWake().isPending() {
		l.host.Step(func() { l.wakeWriter(wakes) })
	}
}

func (l *Lock) wakeAll(queue *table.Marks, wakes *park.Wakes) {
	if queue.Any() {
		l.host.Step(func() { queue.Drain(func(index uint32) { wakes.Add(l.host, index) }) })
	}
}
