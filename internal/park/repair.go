package park

// Every process repairs the regions that it has open, and a region is also
// repaired when it is opened; so a death is made good even if no survivor knew
// of the region.

import (
	"slices"
	"sync"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

type repair struct {
	name string
	head *regionHead
	run  func()
}

type repairs struct {
	mu      sync.Mutex
	all     []repair
	running sync.WaitGroup // added to under mu, while the set is open
}

// keepRepaired has r run now, if that is due; after each departure; and when
// this process closes the set. Only a name's first opener is kept, so the
// collector can have a primitive that is opened again and dropped.
func (h *shared) keepRepaired(r repair) {
	h.repairs.mu.Lock()
	if at := slices.IndexFunc(h.repairs.all, func(kept repair) bool { return kept.name == r.name }); at >= 0 {
		r = h.repairs.all[at]
	} else {
		h.repairs.all = append(h.repairs.all, r)
	}
	h.repairs.mu.Unlock()
	h.repairThoseDue(r)
}

func (h *shared) allRepairs() []repair {
	h.repairs.mu.Lock()
	defer h.repairs.mu.Unlock()
	return slices.Clip(h.repairs.all)
}

func (h *shared) Repair() { h.repairThoseDue(h.allRepairs()...) }
func (h *shared) Retry()  { h.Repair() }

func (h *shared) repairThoseDue(repairs ...repair) {
	departures, _ := h.seg.Departures()
	for _, r := range repairs {
		if due := departures + r.head.retries.Load(); r.head.repaired.Load() != due {
			h.runRepair(r, due)
		}
	}
}

func (h *shared) runRepair(r repair, due uint64) {
	if !h.beginRepair() {
		return
	}
	defer h.repairs.running.Done()
	r.run()
	pause.At("repair.region.done")
	// Only now: had this process died or stopped above, another would repair.
	if (Host{h.set}).Closing() {
		r.head.retries.Add(1) // peers may have looked, and left the rest to this one
	} else {
		r.head.repaired.Store(due)
	}
	h.set.syncRace()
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
func (h *shared) stopRepairs() []repair {
	all := h.allRepairs() // once it has had the lock, no more begin
	h.repairs.running.Wait()
	return all
}

// repairSlots frees the slots of the dead and wakes everyone else. A dead waker
// may have changed any protocol's state and not paid the wake.
func (h *shared) repairSlots() {
	set := h.set
	var wakes Wakes
	defer wakes.Flush()
	for index, c := range set.cells.All() {
		owner := c.process()
		if owner != 0 && !set.alive(owner) {
			c.takeOver(owner, 0)
		}
		// The dead may also have been freeing or taking a cell, and left it unmarked.
		if c.process() == 0 {
			h.free.Add(index)
		}
		wakes.Add(Host{set}, index)
	}
	if timer := set.timer.Load(); !set.alive(shm.Process(timer)) {
		set.timer.CompareAndSwap(timer, 0)
	}
}
