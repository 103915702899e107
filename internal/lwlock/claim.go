package lwlock

import (
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

// A holder is a segment.Process or, if the lock is lent, a park.Session.
type holder uint32

func (l *Lock) isGone(h holder) bool {
	if l.lent {
		return !l.host.IsOpen(park.Session(h))
	}
	return !l.host.Alive(segment.Process(h))
}

// A claim is the lock's word. Zero is free.
//
//	bits 32-63  the writer's holder
//	bits  3-31  its slot
//	bits  0-2   the phase
//
//	from      to        by
//	free      closed    a writer
//	closed    ready     that writer, finding readers
//	ready     draining  that writer, finding that they stay
//	draining  ready     that writer or the last reader, once the readers are out; or a probe
//	ready     closed    that writer, once they are out or it gives up
//	closed    entered   that writer, if the lock is lent, as it returns to the user
//	free      entered   a writer of a lent lock that has seen no reader; if one has come, it releases
//	closed    reserved  a release that finds a waiter starving; also from entered
//	reserved  closed    that waiter, or the release if the waiter has left
//	closed    free      any other release; also from entered
//	entered   entered   a repairer, if the writer is gone and the readers are out
//	any other closed    a repair, if the lock is reserved or its writer is gone
//	reserved  closed    a poll, if the waiter has not come; also from ready and draining
type claim uint64

const (
	draining claim = 1 + iota // the writer may sleep until the readers are out, and more may enter
	closed                    // no reader may enter; the writer holds the lock if it finds none
	reserved                  // free for readers, and for the one writer named
	entered                   // a user's data may be half changed
	ready                     // no reader may enter; the writer still waits, and is awake or has been woken

	phaseMask  = 7
	indexShift = 3
)

// The indices of holders that never wait. A repairer has its own, so that a stray Unlock in
// its process cannot release the lock under it.
const (
	noSlot = table.MaxSlots + iota
	repairer
)

func (c claim) phase() claim   { return c & phaseMask }
func (c claim) index() uint32  { return uint32(c) >> indexShift }
func (c claim) hasSlot() bool  { return c.index() < noSlot }
func (c claim) holder() holder { return holder(c >> 32) }

func (c claim) mayBeAsleep() bool { return c.phase() == draining && c.hasSlot() }

func reservation(index uint32) claim { return claim(index)<<indexShift | reserved }

func (l *Lock) claimBy(index uint32, phase claim) claim {
	return claim(l.self)<<32 | claim(index)<<indexShift | phase
}

func (l *Lock) load() claim   { return claim(l.state.word.Load()) }
func (l *Lock) store(c claim) { l.state.word.Store(uint64(c)) }
func (l *Lock) swap(old, new claim) bool {
	return l.state.word.CompareAndSwap(uint64(old), uint64(new))
}

// passOn replaces this holder's claim. Outside a Call it may have none, since closing
// the set ends a lent lock's holds without waiting for them.
func (l *Lock) passOn(next claim) bool {
	for c := l.load(); c.holder() == l.self; c = l.load() {
		if l.swap(c, next) {
			return true
		}
	}
	return false
}
