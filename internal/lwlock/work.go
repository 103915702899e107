package lwlock

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
)

// Defer has work done under the exclusive lock, without waiting: now if the
// lock is free, or else by its holder, or its last reader, as that leaves.
func (l *Lock) Defer(work Work) {
	l.host.SyncRace()
	l.note(work)
	hook.At("lock.defer.noted")
	var wakes park.Wakes
	l.host.BeginStep()
	l.finishWork(&wakes)
	wakes.Flush()
	l.host.EndStep()
}

// CountWorkIn has a holder raise a counter before it takes up any but Private work. Settled can miss work
// that is taken up between its two looks, so its caller checks the counter too.
func (l *Lock) CountWorkIn(counter *observe.Counter) { l.worked = counter }

// note leaves no work where none can be done, since it would hold readers up.
func (l *Lock) note(work Work) {
	if l.doWork != nil && work != 0 {
		l.state.work.Or(uint32(work))
	}
}

// catchUp does the work that a new exclusive holder finds.
func (l *Lock) catchUp() {
	if l.state.work.Load() != 0 {
		var wakes park.Wakes
		l.host.BeginStep()
		l.work(&wakes)
		wakes.Flush()
		l.host.EndStep()
	}
}

func (l *Lock) finishWork(wakes *park.Wakes) {
	var uncounted observe.Counter
	for l.state.work.Load() != 0 {
		if !l.tryAcquire(closed, &uncounted) {
			if l.load() != 0 || l.hasReaders() {
				return
			}
			continue // a reader that has left meanwhile may have found this caller in the way
		}
		l.work(wakes)
		l.release(wakes)
		if l.state.work.Load() != 0 {
			wakes.Flush() // others can keep this caller here for any number of rounds
		}
	}
}

// work forgets the request before acting, so that a later one is not lost. If
// this process dies acting, it dies holding the lock, and Repair asks again.
func (l *Lock) work(wakes *park.Wakes) {
	work := Private
	if !l.state.work.CompareAndSwap(uint32(Private), 0) {
		if l.worked != nil {
			l.worked.Count()
		}
		work = Work(l.state.work.Swap(0))
	}
	hook.At("lock.work.taken")
	if work != 0 && l.doWork != nil {
		l.workWakes = *wakes
		l.doWork(work, &l.workWakes)
		*wakes, l.workWakes = l.workWakes, park.Wakes{}
	}
}

// Resume does what a stopped process may have left: its wakes, and the work that it had asked for.
// Unlike Repair it asks for no more, which would keep readers out for as long as a stopped one is in.
func (l *Lock) Resume() {
	l.admitWriter()
	var wakes park.Wakes
	l.requeue(noSlot, &wakes)
	wakes.Flush()
	l.Defer(0)
}

// Repair strikes out the holds and waits of those who are gone, and defers the work
// of that name. It leaves a writer that had entered to Inherit.
func (l *Lock) Repair() {
	for i := range l.rows {
		// A process that has only closed the set may still be changing its row.
		for row := l.rows[i].holds.Load(); row != 0 && l.isGone(holder(row>>32)); row = l.rows[i].holds.Load() {
			l.rows[i].holds.CompareAndSwap(row, 0)
		}
	}
	l.admitWriter()

	// A wake may have gone to a dead waiter, or been cut short.
	var wakes park.Wakes
	l.requeue(noSlot, &wakes)
	for {
		c := l.load()
		if c == 0 || c.phase() == entered || c.phase() != reserved && !l.isGone(c.holder()) {
			break
		}
		if l.swap(c, l.claimBy(noSlot, closed)) {
			// Ask before freeing, or a newcomer could see the state unrepaired.
			l.note(Repair)
			l.release(&wakes)
			break
		}
	}
	wakes.Flush()
	l.Defer(Repair)
}
