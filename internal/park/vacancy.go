package park

// A vacancy is how those who wait for a slot hear that one is free. In each process
// one of them, the scout, sleeps on its word.
//
//	bits 2-31  a count that only rises, so the futex never returns to an old value
//	bit     1  a wake is on its way, but its sender may be stopped or dead
//	bit     0  a scout has found no slot and is, or will be, asleep
//
// A scout sets bit 0 and then searches. A freer marks its cell and then reads the
// word. So either the scout finds the cell, or the freer finds the scout. Every
// process's scout is woken, since one alone might be cancelled, stopped or killed.
// A freer keeps its stake until it has paid, so if it dies a repair pays.
//
// A caller that is running beats one that must first wake, and could for ever. So a
// scout that keeps losing makes a plea, and the next freer sets its cell aside:
//
//	       a scout starves          a freer sets a cell aside
//	none ─────────────────► open ────────────────────────────► granted
//	  ▲──────────────────────┴────────────────────────────────────┘
//	       the scout has a slot, gives up or is found dead
//
// A cell that is set aside belongs to no process, so it is always safe to free, and
// any repair does. Handing over every slot would leave each idle for a whole wake,
// and with any waiter that is stopped.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
)

type vacancy struct {
	word atomic.Uint32
	plea atomic.Uint64
}

const (
	scoutAsleep    = 1 << 0
	scoutOwed      = 1 << 1
	scoutStateMask = scoutAsleep | scoutOwed
	oneVacancy     = 1 << 2
)

// A plea is a segment.Process above, once it is granted, one more than a cell's index.
type plea uint64

func pleaOf(p segment.Process) plea { return plea(p) << 32 }

func (p plea) process() segment.Process { return segment.Process(p >> 32) }

func (p plea) grant() (index uint32, granted bool) { return uint32(p) - 1, uint32(p) != 0 }

// setAside owns the cell of a granted plea. No attachment has this name.
const setAside = segment.Process(1)

// wanted reports whether a freer has anything to do.
func (v *vacancy) wanted() bool { return v.word.Load()&scoutStateMask != 0 }

// arm returns the value to sleep on.
func (v *vacancy) arm() uint32 { return v.word.Or(scoutAsleep) | scoutAsleep }

// owe changes the word, so that a scout on its way to sleep comes straight back.
func (v *vacancy) owe() (owed uint32) {
	for {
		w := v.word.Load()
		if owed = (w+oneVacancy)&^scoutStateMask | scoutOwed; v.word.CompareAndSwap(w, owed) {
			return owed
		}
	}
}

func (v *vacancy) wakeAll() { wakeFutex(&v.word, futex.All, futex.Shared) }

func (v *vacancy) Word() *atomic.Uint32 { return &v.word }

// Interrupt brings every process's scout back to look.
func (v *vacancy) Interrupt() {
	v.owe()
	v.wakeAll()
}

func (f *fixed) wakeScouts() {
	v := f.vacancy
	if !v.wanted() {
		return
	}
	owed := v.owe()
	hook.At("vacancy.wake.owed")
	if f.set.scope == futex.Shared {
		v.wakeAll()
	} else {
		f.set.lobby.wakeScout()
	}
	hook.At("vacancy.wake.sent")
	// Spare later freers their wake, unless a scout has armed since.
	v.word.CompareAndSwap(owed, owed&^scoutOwed)
}

// offer follows the freeing of a cell that is wanted.
func (f *fixed) offer(index uint32) {
	hook.At("vacancy.offer.entered")
	p := plea(f.vacancy.plea.Load())
	if _, granted := p.grant(); p != 0 && !granted && f.set.cells.At(index).takeOver(0, setAside) {
		hook.At("vacancy.plea.aside")
		if !f.vacancy.plea.CompareAndSwap(uint64(p), uint64(p)|uint64(index+1)) {
			f.putBack(index)
		}
		hook.At("vacancy.plea.answered")
	}
	f.wakeScouts()
}

// putBack frees a cell if it is still set aside. The caller then wakes the scouts.
func (f *fixed) putBack(index uint32) bool {
	c := f.set.cells.Find(index)
	if c == nil || !c.takeOver(setAside, 0) {
		return false
	}
	hook.At("vacancy.plea.returned")
	f.free.Add(index)
	return true
}

// plead reports false if another scout's plea stands. A plea is a stake, like a slot.
func (f *fixed) plead() bool {
	f.held.Add(1)
	if !f.vacancy.plea.CompareAndSwap(0, uint64(pleaOf(f.set.self))) {
		f.held.Add(-1)
		return false
	}
	hook.At("vacancy.plea.made")
	return true
}

// seizeGrant takes the cell that was set aside for this process's plea.
func (f *fixed) seizeGrant() (index uint32, ok bool) {
	p := plea(f.vacancy.plea.Load())
	index, granted := p.grant()
	if !granted {
		return 0, false
	}
	if c := f.set.cells.Find(index); c != nil && c.takeOver(setAside, f.set.self) {
		return index, true
	}
	f.vacancy.plea.CompareAndSwap(uint64(p), uint64(pleaOf(f.set.self))) // a repair has freed it
	return 0, false
}

// withdraw ends pleader's plea, and frees a cell that it has not taken.
func (f *fixed) withdraw(pleader segment.Process) {
	for p := plea(f.vacancy.plea.Load()); p.process() == pleader; p = plea(f.vacancy.plea.Load()) {
		if f.vacancy.plea.CompareAndSwap(uint64(p), 0) {
			hook.At("vacancy.plea.withdrawn")
			if index, granted := p.grant(); granted && f.putBack(index) {
				f.wakeScouts()
			}
			return
		}
	}
}

// repairVacancy comes after the slots of the dead are marked free.
func (h *shared) repairVacancy() {
	if p := plea(h.vacancy.plea.Load()); p != 0 && !h.set.alive(p.process()) {
		h.withdraw(p.process())
	}
	h.wakeScouts()
}
