package lwlock

import (
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/shm"
)

// Defer has work done under the exclusive lock, without waiting: now if the
// lock is free, or else by its exclusive holder as it leaves. While readers
// hold the lock, the work waits for the next caller, of either kind.
func (l *Lock) Defer(work Work) {
	l.host.SyncRace()
	l.state.work.Or(uint32(work))
	pause.At("lock.defer.noted")
	var wakes park.Wakes
	l.finishWork(&wakes)
	wakes.Flush()
}

func (l *Lock) finishWork(wakes *park.Wakes) {
	for l.state.work.Load() != 0 && l.tryAcquire() {
		l.host.SyncRace()
		l.work(wakes)
		l.release(wakes)
	}
}

// work forgets the request before acting, so that a later one is not lost. If
// this process dies acting, it dies holding the lock, and Repair asks again.
func (l *Lock) work(wakes *park.Wakes) {
	work := Work(l.state.work.Swap(0))
	pause.At("lock.work.taken")
	if work != 0 && l.doWork != nil {
		l.workWakes = *wakes
		l.doWork(work, &l.workWakes)
		*wakes, l.workWakes = l.workWakes, park.Wakes{}
	}
}

// Repair strikes out the holds and waits of processes that are gone, and
// defers the work of that name.
func (l *Lock) Repair() {
	for i := range l.rows {
		if row := l.rows[i].Load(); row != 0 && !l.host.Alive(shm.Process(row>>32)) {
			l.rows[i].CompareAndSwap(row, 0)
		}
	}
	l.admitWriter()

	// A wake may have gone to a dead waiter, or been cut short. Make all queue
	// again. A dead writer can swallow a wake until the first pass reaches it, so
	// a second finds whoever queued behind that pass.
	var wakes park.Wakes
	for _, queue := range [...]*table.Marks{&l.starving, &l.writers, &l.writers, &l.readers} {
		queue.DrainLeaves(func(index uint32) { wakes.Add(l.host, index) })
	}
	pause.At("lock.repair.unqueued")
	for {
		c := l.load()
		if c == 0 || c.phase() != reserved && l.host.Alive(c.process()) {
			break
		}
		if l.swap(c, l.claimBy(noSlot, closed)) {
			// Ask before freeing, or a newcomer could see the state unrepaired.
			l.state.work.Or(uint32(Repair))
			l.release(&wakes)
			break
		}
	}
	wakes.Flush()
	l.Defer(Repair)
}
