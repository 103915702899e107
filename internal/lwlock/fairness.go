package lwlock

// A waiter that has been woken may not run for seconds, if its process has thousands of
// runnable goroutines. So it is the releases that count how often it is passed.
//
// An epoch lasts for epochHolds holds, and those who begin to wait in it are its cohort. When it
// is over, whoever remains of the cohort before is starving. Releases hand the lock to each of
// those in turn, and then begin the next epoch. So a waiter is passed by at most two epochs'
// exclusive holds, and by one for each other member of its cohort and the one before.
//
// Shared holds count towards an epoch, which thus takes about as long whatever the mix. They
// are counted by process, so only one release in checkEvery adds them up.
//
// If holds are slow, that is too long. But woken waiters then run, and one that has lost
// maxLosses times joins the older cohort and ends the epoch.
//
// A short limit for each waiter lost to this. Every hand-off idles the lock for a wake, and
// sends the running callers to the queue.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

const (
	epochHolds = 1 << 18
	checkEvery = 1 << 10
	maxLosses  = 4
)

func (l *Lock) exclusiveHolds() uint64 {
	return l.state.acquired[0].Load() + l.state.acquired[1].Load()
}

func (l *Lock) allHolds() uint64 {
	holds := l.exclusiveHolds()
	for i := range l.rowsInUse() {
		holds += l.rows[i].shared[0].Load() + l.rows[i].shared[1].Load()
	}
	return holds
}

func (l *Lock) checkIsDue() bool { return l.exclusiveHolds() >= l.state.nextCheck.Load() }

func (l *Lock) endEpoch() {
	l.state.epochEnd.Store(0)
	l.state.nextCheck.Store(0)
}

func (l *Lock) olderCohort() *table.Marks { return &l.cohorts[(l.state.epoch.Load()+1)%2] }

// joinCohort comes before each of a waiter's sleeps, since requeue may have unmarked it.
// cohort is nil the first time, and then what this last returned.
func (l *Lock) joinCohort(cohort *table.Marks, index uint32, losses int) *table.Marks {
	switch {
	case cohort == nil:
		cohort = &l.cohorts[l.state.epoch.Load()%2]
	case losses >= maxLosses:
		cohort.Remove(index)
		cohort = l.olderCohort()
		defer l.endEpoch() // after the mark, which the next release must find
	}
	cohort.Add(index)
	return cohort
}

// handOff is for a holder that has found a check due. It reserves the lock for a starving
// waiter, and reports false if there is none.
func (l *Lock) handOff(wakes *park.Wakes) bool {
	if end := l.state.epochEnd.Load(); end == 0 || l.allHolds() >= end {
		l.endEpoch()
		starving := l.olderCohort()
		for index, found := starving.Next(0); found; index, found = starving.Next(0) {
			if l.reserve(starving, index, wakes) {
				return true
			}
		}
		l.state.epoch.Add(1)
		l.state.epochEnd.Store(l.allHolds() + epochHolds)
	}
	l.state.nextCheck.Store(l.exclusiveHolds() + checkEvery)
	return false
}

// reserve reports false if the caller still holds the lock, because the waiter has left.
func (l *Lock) reserve(starving *table.Marks, index uint32, wakes *park.Wakes) bool {
	l.host.BeginStep()
	defer l.host.EndStep()
	hook.At("lock.reserve.chosen")
	l.state.handedOff.Store(uint32(park.Now()))
	if !l.passOn(reservation(index)) {
		return true
	}
	hook.At("lock.reserve.stored")
	// It may have left before it could see the reservation.
	if !starving.Has(index) && l.swap(reservation(index), l.claimBy(noSlot, closed)) {
		return false
	}
	l.writers.Remove(index)
	wakes.Add(l.host, index)
	return true
}
