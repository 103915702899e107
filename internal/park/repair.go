package park

// A process repairs the regions that it has open: when it is notified of a departure, at each
// poll, and as it opens one. So a death is made good even if no survivor knew of the region.
//
// A region's epoch rises whenever it needs repair, and its head records the epoch that it was
// last repaired for. Every survivor compares the two, but only the one that gets the region's
// lease runs the repair. A caller that has promised a finished repair runs it regardless.

import (
	"fmt"
	"slices"
	"sync"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/stall"
	"github.com/wakeup/wakeup/internal/table"
)

// A level is how much of a region's repair a handle can do.
type level int

const (
	partial level = iota
	full
)

// A repair is one region, as this process repairs it.
type repair struct {
	RepairPolicy
	name        string
	head        *regionHead
	level       level
	run         func()
	idle        func(index uint32) bool
	unsubscribe func()
}

func repairOf(name string, head *regionHead, p Protocol) *repair {
	r := &repair{RepairPolicy: p.Policy(), name: name, head: head, level: full, run: p.Repair, idle: p.Idle}
	if r.Partial {
		r.level, r.Background = partial, false
	}
	return r
}

type repairs struct {
	mu      sync.Mutex
	all     []*repair      // replaced, never changed
	running sync.WaitGroup // added to under mu, while the set is open
}

// keepRepaired has r run now, if that is due; after each departure that needs it;
// and when this process closes the set. Only the first of a name's best handles is
// kept, so the collector can have a primitive that is opened again and dropped.
func (h *shared) keepRepaired(r *repair) {
	h.repairs.mu.Lock()
	all := h.repairs.all
	switch at := slices.IndexFunc(all, func(kept *repair) bool { return kept.name == r.name }); {
	case h.set.closed.Load():
	case at >= 0 && all[at].level >= r.level:
		r = all[at]
	default:
		r.unsubscribe = h.seg.Subscribe(fmt.Sprintf("%q %d", r.name, r.level))
		h.repairs.all = append(slices.Clone(all), r)
		if at >= 0 {
			all[at].unsubscribe()
			h.repairs.all = slices.Delete(h.repairs.all, at, at+1)
		}
	}
	h.repairs.mu.Unlock()
	// After subscribing: either a departure's notification finds that, or this finds the departure.
	h.repairNow(r)
}

func (h *shared) allRepairs() []*repair {
	h.repairs.mu.Lock()
	defer h.repairs.mu.Unlock()
	return h.repairs.all
}

// Repair implements segment.Object.
func (h *shared) Repair(pass segment.Pass) (leftToAnother bool) {
	if h.set.closed.Load() {
		return false
	}
	h.reapAll(pass.Departures)
	for _, r := range h.allRepairs() {
		if !pass.Background && r.Poll != nil {
			r.Poll()
		}
		if r.Background != pass.Background || !h.isDue(r, pass.Departures) {
			continue
		}
		held := h.takeLease(r)
		switch {
		case held == 0 && !pass.Force:
			leftToAnother = true
		case r.Background:
			// The user's function may use anything, so finish what was left to other processes.
			h.seg.RepairAll(segment.Pass{Departures: pass.Departures, Force: true})
			h.background.start(func() { h.runRepair(r, held) })
		default:
			h.runRepair(r, held)
		}
	}
	return leftToAnother
}

// repairNow returns once r has been repaired for every departure that is known.
func (h *shared) repairNow(r *repair) {
	departures, _ := h.seg.Departures()
	h.reapAll(departures)
	if h.isDue(r, departures) {
		h.runRepair(r, h.takeLease(r))
	}
}

// epoch is a sum of counters that only rise, one for each scope that a cause of repair can have.
// Halts are counted in its high half, so the low half tells whether there has been any other cause.
func (h *shared) epoch(r *repair) uint64 {
	epoch := h.seg.Halts()<<32 + h.users.epoch.Load() + r.head.epoch.Load()
	if r.EveryDeath {
		epoch += h.seg.DeathEpoch()
	}
	return epoch
}

func (h *shared) isDue(r *repair, departures uint64) bool {
	// One process asks for all, and only after a departure: asking at every poll would hide a lost wake.
	if r.Abandoned != nil && r.head.checked.Load() != departures {
		if r.Abandoned() {
			r.head.epoch.Add(1)
		}
		r.head.checked.Store(departures) // last, so that whoever finds it also finds the epoch
	}
	return r.head.repaired[r.level].Load() != h.epoch(r)
}

func (h *shared) takeLease(r *repair) (held uint64) {
	hook.At("repair.region.due")
	return r.head.leases[r.level].take(Host{h.set}, Now())
}

// runRepair releases the lease, if it is held.
func (h *shared) runRepair(r *repair, held uint64) {
	hook.At("repair.region.leased")
	epoch, repaired := h.epoch(r), &r.head.repaired[r.level]
	// The lease's last holder may have done it all since this process looked.
	if repaired.Load() != epoch && h.beginRepair() {
		defer h.repairs.running.Done()
		h.repairFor(r, epoch)
	}
	r.head.leases[r.level].release(held)
	// Whoever found more to do meanwhile has left it to this process. Either that one found
	// the lease released, or this finds the epoch that it had raised.
	if repaired.Load() != h.epoch(r) {
		h.seg.Notify()
	}
	h.set.syncRace()
}

func (h *shared) repairFor(r *repair, epoch uint64) {
	stall.Short.Bound() // this may be the poll, which makes only raw calls
	host := Host{h.set}
	host.Step(func() {
		if r.AfterHalt != nil && uint32(r.head.repaired[r.level].Load()) == uint32(epoch) {
			r.AfterHalt()
		} else {
			r.run()
		}
		h.pruneRegions(r)
		hook.At("repair.region.done")
		if host.Closing() {
			r.head.epoch.Add(1) // it may have left work undone, which a peer has seen it begin
			return
		}
		// Only now: had this process died or stopped above, another would repair.
		for level := range r.level + 1 {
			r.head.repaired[level].Store(epoch)
		}
	})
}

// requestRepair has every region of the set repaired, by whichever processes can.
func (h *shared) requestRepair() {
	h.users.epoch.Add(1)
	h.seg.Notify()
}

// returnHolds comes once this session has ended. Closing only the set is no departure,
// so it notifies the peers of what is left to a user's function.
func (h *shared) returnHolds(repairs []*repair) {
	for _, r := range repairs {
		if r.Abandoned != nil && r.Abandoned() {
			r.run()
			r.head.epoch.Add(1)
			h.seg.Notify()
		}
	}
}

func (h *shared) beginRepair() bool {
	h.repairs.mu.Lock()
	defer h.repairs.mu.Unlock()
	if h.set.closed.Load() {
		return false
	}
	h.repairs.running.Add(1)
	return true
}

// stopRepairs comes after the set is marked closed. It waits for the repairs under
// way, which may be in a user's function, and returns every region's.
func (h *shared) stopRepairs() []*repair {
	all := h.allRepairs() // once it has had the lock, no more begin
	for _, r := range all {
		r.unsubscribe()
	}
	h.repairs.running.Wait()
	return all
}

// repairSlots is the set's own repair. It frees the slots of the dead, and pays their wakes. A process
// that is stopped may owe one that shows nowhere, just as one that died in a step, so it has every sleeper woken too.
func (h *shared) repairSlots() {
	set, inStep := h.set, h.users.leftInStep.Load()+h.seg.Halts()
	wakeAll := h.users.woken.Load() != inStep
	var wakes Wakes
	repairSlot := func(index uint32) bool {
		c := set.cells.At(index)
		owner := c.process()
		if owner != 0 && !set.alive(owner) {
			c.takeOver(owner, 0)
		}
		// The dead may also have been freeing or taking a cell, and left it unmarked.
		if c.process() == 0 {
			h.free.Add(index)
		}
		if wakeAll || c.load()&owed != 0 {
			wakes.Add(Host{set}, index)
		}
		return true
	}
	for run := uint32(0); run*table.RunSlots < set.cells.Len(); run++ {
		// One that died taking a cell may have unmarked it before its run was in use.
		if set.cells.Runs.Has(run) || !h.free.HasRun(run) {
			h.everySlot(run, repairSlot)
		}
	}
	wakes.Flush()
	h.repairSlotWait()
	h.users.woken.Store(inStep)
}
