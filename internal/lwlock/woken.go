package lwlock

// Releases wake one writer at a time. While that one is on its way, others would wake only
// to find the lock taken.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// A wake names the writer that was last woken, until that has tried for the lock. Zero is none.
//
//	bits 32-63  a park.Stamp
//	bits  2-31  the writer's slot
//	bits  0-1   pending or answered
type wake uint64

const (
	pending  wake = 1 + iota // the writer will take the lock or find a later holder, so releases wake no other
	answered                 // releases wake another, but a poll can still see that this one has not tried

	wakeStateMask  = 3
	wakeIndexShift = 2
)

func (w wake) isPending() bool  { return w&wakeStateMask == pending }
func (w wake) index() uint32    { return uint32(w) >> wakeIndexShift }
func (w wake) sent() park.Stamp { return park.Stamp(w >> 32) }

func (l *Lock) loadWake() wake { return wake(l.state.woken.Load()) }
func (l *Lock) swapWake(old, new wake) bool {
	return l.state.woken.CompareAndSwap(uint64(old), uint64(new))
}

func (l *Lock) wakeWriter(wakes *park.Wakes) {
	for last := l.loadWake(); !last.isPending(); last = l.loadWake() {
		index, found := l.writers.Next(l.state.nextWriter.Load())
		if !found {
			return // any that came during the search will find the lock free
		}
		hook.At("lock.release.found")
		// Before the unmarking, after which the writer may run and look for this.
		w := wake(park.Now())<<32 | wake(index)<<wakeIndexShift | pending
		if !l.swapWake(last, w) {
			continue
		}
		hook.At("lock.release.chosen")
		if l.writers.Remove(index) {
			l.state.nextWriter.Store(index + 1)
			wakes.Add(l.host, index)
			return
		}
		// It has left. Search again, for any whose release relied on this one.
		l.forgetWake(w)
	}
}

// answerWake is for a writer that has unmarked itself. It returns what to give forgetWake.
func (l *Lock) answerWake(index uint32) wake {
	w := l.loadWake()
	if next := w&^wakeStateMask | answered; w.isPending() && w.index() == index && l.swapWake(w, next) {
		return next
	}
	return 0
}

func (l *Lock) forgetWake(w wake) {
	if w != 0 {
		l.swapWake(w, 0)
	}
}
