package park

// A slotWait is how those who wait for a slot hear that one is free: a freer marks its cell,
// and then notifies an eventcount. It counts the slot as its own until it has, so if it dies
// a repair notifies.
//
// A caller that is running beats one that must first wake, and could for ever. So a
// waiter that keeps losing asks for a handoff, and the next freer sets its cell aside:
//
//	       a waiter starves         a freer sets a cell aside
//	none ─────────────────► open ────────────────────────────► granted
//	  ▲──────────────────────┴────────────────────────────────────┘
//	       the waiter has a slot, gives up, is found dead, or leaves its grant untaken
//
// A cell that is set aside belongs to no process, so it is always safe to free, and
// any repair does. Handing over every slot would leave each idle for a whole wake.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/waitq"
)

type slotWait struct {
	freed     waitq.Eventcount
	handoff   atomic.Uint64
	grantedAt atomic.Uint32 // a Stamp
}

// A handoff is a segment.Process above, once it is granted, one more than a cell's index.
type handoff uint64

func handoffTo(p segment.Process) handoff { return handoff(p) << 32 }

func (p handoff) process() segment.Process { return segment.Process(p >> 32) }

func (p handoff) grant() (index uint32, granted bool) { return uint32(p) - 1, uint32(p) != 0 }

// setAside owns the cell of a granted handoff. No attachment has this name.
const setAside = segment.Process(1)

// wanted reports whether a freer has anything to do.
func (v *slotWait) wanted() bool { return !v.freed.Load().Idle() }

// grants reports whether a cell that is set aside has a waiter. If not, its freer may have died.
func (v *slotWait) grants(index uint32) bool {
	granted, ok := handoff(v.handoff.Load()).grant()
	return ok && granted == index
}

func (f *fixed) wakeSlotWaiters() {
	freed := &f.slotWait.freed
	begun, needed := freed.BeginNotify()
	if !needed {
		return
	}
	hook.At("slotwait.wake.owed")
	if f.set.scope == futex.Shared {
		freed.WakeAll()
	} else {
		f.set.slotQueue.InterruptWatcher()
	}
	freed.EndNotify(begun)
}

// offer follows the freeing of a cell that is wanted.
func (f *fixed) offer(index uint32) {
	hook.At("slotwait.offer.entered")
	p := handoff(f.slotWait.handoff.Load())
	if _, granted := p.grant(); p != 0 && !granted && f.set.cells.At(index).takeOver(0, setAside) {
		hook.At("slotwait.handoff.aside")
		f.slotWait.grantedAt.Store(uint32(Now()))
		if !f.slotWait.handoff.CompareAndSwap(uint64(p), uint64(p)|uint64(index+1)) {
			f.putBack(index)
		}
		hook.At("slotwait.handoff.answered")
	}
	f.wakeSlotWaiters()
}

// putBack frees a cell if it is still set aside. The caller then wakes the watchers.
func (f *fixed) putBack(index uint32) bool {
	c := f.set.cells.Find(index)
	if c == nil || !c.takeOver(setAside, 0) {
		return false
	}
	hook.At("slotwait.handoff.returned")
	f.free.Add(index)
	return true
}

// seizeGrant takes the cell that was set aside for this process's handoff.
func (f *fixed) seizeGrant() (index uint32, ok bool) {
	p := handoff(f.slotWait.handoff.Load())
	index, granted := p.grant()
	if !granted || p.process() != f.set.self {
		return 0, false
	}
	if c := f.set.cells.Find(index); c != nil && c.takeOver(setAside, f.set.self) {
		return index, true
	}
	f.slotWait.handoff.CompareAndSwap(uint64(p), uint64(handoffTo(f.set.self))) // a repair has freed it
	return 0, false
}

// withdraw ends a process's handoff, and frees a cell that it has not taken.
func (f *fixed) withdraw(waiter segment.Process) {
	for p := handoff(f.slotWait.handoff.Load()); p.process() == waiter; p = handoff(f.slotWait.handoff.Load()) {
		if f.slotWait.handoff.CompareAndSwap(uint64(p), 0) {
			hook.At("slotwait.handoff.withdrawn")
			if index, granted := p.grant(); granted && f.putBack(index) {
				f.wakeSlotWaiters()
			}
			return
		}
	}
}

// repairSlotWait comes after the slots of the dead are marked free.
func (h *shared) repairSlotWait() {
	if p := handoff(h.slotWait.handoff.Load()); p != 0 && !h.set.alive(p.process()) {
		h.withdraw(p.process())
	}
	h.wakeSlotWaiters()
}

// expireGrant runs at each poll, so that a waiter that is stopped keeps no slot from the rest.
func (h *shared) expireGrant() {
	p := handoff(h.slotWait.handoff.Load())
	if _, granted := p.grant(); granted && Stamp(h.slotWait.grantedAt.Load()).Expired() {
		Host{h.set}.Step(func() { h.withdraw(p.process()) })
	}
}
