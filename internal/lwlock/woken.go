package lwlock

// A release wakes one writer. While that one is on its way, later releases wake none, since others
// would only find the lock taken. But it may be slow to run, and a long queue behind it would then
// leave processors idle. So any writer that queues or wakes lets the next release wake another.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// A wake names the writer that was last woken, until that has tried for the lock or another
// is woken. Zero is none.
//
//	bits 32-63  a park.Stamp
//	bits  2-31  the writer's slot
//	bits  0-1   pending or answered
type wake uint64

const (
	pending  wake = 1 + iota // the writer will take the lock or find a later holder, so releases wake no other
	answered                 // releases wake another, but a poll can still see that this writer has not tried

	wakeStateMask  = 3
	wakeIndexShift = 2
)

func (w wake) isPending() bool  { return w&wakeStateMask == pending }
func (w wake) answer() wake     { return w&^wakeStateMask | answered }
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
		l.answerWake()
		l.swapWake(w.answer(), 0)
	}
}

// answerWake lets the next release wake a writer. It returns the last wake, as answered.
func (l *Lock) answerWake() wake {
	w := l.loadWake()
	if !w.isPending() {
		return w
	}
	l.swapWake(w, w.answer())
	return w.answer()
}

// forgetWake is for a writer that has tried for the lock since answerWake returned w.
func (l *Lock) forgetWake(w wake, index uint32) {
	if w != 0 && w.index() == index {
		l.swapWake(w, 0)
	}
}
