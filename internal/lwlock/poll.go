package lwlock

// A waiter can be given three things before it holds the lock, and others then wait for it:
// the one wake of a release, a reservation, or a claim whose readers have left. Each shows in
// the state, with a park.Stamp. If a poll finds one expired, it takes it back and has all waiters
// queue again. Those that are stopped do so only once they continue, so one poll deals with any
// number of them. One that was only slow loses its place in the queue.
//
// The poll does not look for sleepers on a free lock, and does not repeat the wake that was not
// taken up. So a lost wake still hangs.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// isLate spares a waiter of this process, which can run, unless a stopped waker has left it asleep.
func (l *Lock) isLate(index uint32, since park.Stamp) bool {
	return since.Expired() && (l.host.Owner(index) != l.host.Self() || l.host.Asleep(index))
}

// Poll is for the park.RepairPolicy of the protocol that has the lock.
func (l *Lock) Poll() {
	l.NoteHolds()
	c, w := l.load(), l.loadWake()
	if !l.awaitsItsWaiter(c) {
		c = 0
	}
	switch {
	case c != 0 && l.isLate(c.index(), park.Stamp(l.state.handedOff.Load())):
		l.passOver(c.index(), c)
	case w != 0 && l.isLate(w.index(), w.sent()):
		l.passOver(w.index(), c) // c is younger, but may have gone to the same process
	case l.readers.Any():
		l.probeClaimant()
	}
}

// probeClaimant finds out whether a writer that keeps readers out, while it waits for others,
// can run. If so it goes back to sleep, and if not its claim stays ready and is revoked. No wake
// is due to it while there are readers, so this hides none.
func (l *Lock) probeClaimant() {
	if c := l.load(); c.mayBeAsleep() && l.host.Owner(c.index()) != l.host.Self() && l.hasReaders() {
		l.wakeClaimant(c)
	}
}

// awaitsItsWaiter reports whether the next move is that of a waiter that needs no further wake.
func (l *Lock) awaitsItsWaiter(c claim) bool {
	switch c.phase() {
	case reserved, ready:
		return c.hasSlot()
	case draining: // the readers may have left just before it, and so have told nobody
		return c.hasSlot() && !l.hasReaders() && !l.host.Asleep(c.index())
	}
	return false
}

// passOver lets the others go on without a late waiter, and revokes its claim unless that is zero.
func (l *Lock) passOver(late uint32, c claim) {
	var wakes park.Wakes
	l.host.BeginStep()
	l.requeue(late, &wakes) // first, or the release could choose another that is stopped
	if c != 0 && l.swap(c, l.claimBy(noSlot, closed)) {
		if c.phase() == draining || c.phase() == ready && l.hasReaders() {
			wakes.Add(l.host, c.index()) // it may have gone to sleep since, and no reader will now wake it
		}
		l.Unlock(&wakes)
	}
	wakes.Flush()
	l.host.EndStep()
}

// requeue unmarks and wakes every waiter, so that only those that can run are queued again.
// The waiter in slot woken has had its wake, and gets another only if it has queued for one.
func (l *Lock) requeue(woken uint32, wakes *park.Wakes) {
	add := func(index uint32) { wakes.Add(l.host, index) }
	for i := range l.cohorts {
		l.cohorts[i].DrainLeaves(func(index uint32) {
			if index != woken {
				add(index)
			}
		})
	}
	// A writer that cannot run can swallow a wake until the first pass reaches it, so a
	// second finds whoever queued behind that pass.
	l.writers.DrainLeaves(add)
	l.state.woken.Store(0)
	l.writers.DrainLeaves(add)
	l.readers.DrainLeaves(add)
	hook.At("lock.repair.unqueued")
}
