package lwlock

// What a lock needs if users hold it, outside calls and with no slot. A holder may then
// have no slot, so the lock's own state must show all that it can leave undone.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// StartLent is Start for a lock whose holds end when their process closes the set.
func (l *Lock) StartLent(host park.Host) {
	l.Start(host, nil)
	l.self, l.lent = holder(host.Session()), true
	l.inside = l.claimBy(noSlot, entered)
	l.AdmitReaders()
}

// Enter follows Lock or TryLock. From here, a writer that goes is not struck out but
// inherited from. It fails only if the hold has ended.
func (l *Lock) Enter() bool {
	hook.At("lock.enter.claimed")
	return l.passOn(l.inside)
}

// TryEnter is TryLock and Enter in one atomic step.
func (l *Lock) TryEnter(class Class) bool { return l.tryAcquire(entered, &l.state.acquired[class]) }

// Leave is UnlockAndWake for a hold that has entered. It reports whether this holder had one.
func (l *Lock) Leave() bool {
	l.host.SyncRace()
	hook.At("lock.release.entered")
	if l.checkIsDue() {
		if l.load() != l.inside {
			return false
		}
		l.finishRelease(false, false)
		return true
	}
	if !l.swap(l.inside, 0) {
		return false
	}
	hook.At("lock.release.freed")
	l.WakeWaiters()
	return true
}

// Inherit takes the lock from a writer that has entered and is gone, if there is one.
// That may have gone before it could see a reader, who must be out first: the last one
// has the repair run again.
func (l *Lock) Inherit() bool {
	c := l.load()
	ok := l.isOrphan(c) && !l.hasReaders() && l.swap(c, l.claimBy(repairer, entered))
	l.host.SyncRace()
	return ok
}

// Orphan leaves a lock that is free as a writer does that enters and goes.
func (l *Lock) Orphan() { l.swap(0, nobodys|entered) }

// UndoOrphan has that writer go without entering, so that Repair strikes it out.
func (l *Lock) UndoOrphan() { l.swap(nobodys|entered, nobodys|closed) }

const nobodys claim = noSlot << indexShift // no session is zero

// WasEntered reports whether a lock's word has a writer that may have changed the user's data.
func WasEntered(word uint64) bool { return claim(word).phase() == entered }

func (l *Lock) isOrphan(c claim) bool { return c.phase() == entered && l.isGone(c.holder()) }

// Abandoned reports whether someone who is gone has a hold, or may have ended one and
// not yet have begun to wake those who wait.
func (l *Lock) Abandoned() bool {
	for i := range l.rowsInUse() {
		if row := l.rows[i].holds.Load(); uint32(row) != 0 && l.isGone(holder(row>>32)) {
			return true
		}
	}
	switch c := l.load(); {
	case c == 0:
		return l.writers.Any() || l.readers.Any() || l.state.work.Load() != 0
	case c.phase() == reserved || l.isGone(c.holder()):
		return true
	default:
		return c.hasSlot() && !l.hasReaders() // the last reader owes this writer a wake
	}
}
