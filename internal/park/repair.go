package park

// A process repairs the regions that it has open, when it is prompted or polls, and
// when it opens one; so a death is made good even if no survivor knew of the region.

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/stall"
)

// How much of a region's repair a handle can do.
const (
	inPart = iota
	inFull
)

type repair struct {
	RepairPolicy
	name     string
	head     *regionHead
	run      func()
	reach    int
	asked    *atomic.Uint64 // one more than the departures that Abandoned was last asked about
	dropDuty func()
}

func repairOf(name string, head *regionHead, p Protocol) repair {
	r := repair{RepairPolicy: p.Policy(), name: name, head: head, run: p.Repair, reach: inFull, asked: new(atomic.Uint64)}
	if r.Partial {
		r.reach, r.Phase = inPart, segment.Library
	}
	return r
}

type repairs struct {
	mu      sync.Mutex
	all     []repair        // replaced, never changed
	running sync.WaitGroup  // added to under mu, while the set is open
	aside   []chan struct{} // one for each that runs aside, closed as it ends

	ctx context.Context // ends as the set closes
}

// keepRepaired has r run now, if that is due; after each departure that needs it;
// and when this process closes the set. Only the first of a name's best handles is
// kept, so the collector can have a primitive that is opened again and dropped.
func (h *shared) keepRepaired(r repair) {
	h.repairs.mu.Lock()
	all := h.repairs.all
	switch at := slices.IndexFunc(all, func(kept repair) bool { return kept.name == r.name }); {
	case h.set.closed.Load():
	case at >= 0 && all[at].reach >= r.reach:
		r = all[at]
	default:
		r.dropDuty = h.seg.AddDuty(fmt.Sprintf("%q %d", r.name, r.reach))
		h.repairs.all = append(slices.Clone(all), r)
		if at >= 0 {
			all[at].dropDuty()
			h.repairs.all = slices.Delete(h.repairs.all, at, at+1)
		}
	}
	h.repairs.mu.Unlock()
	// After taking the duty: either a departure's prompt finds that, or this finds the departure.
	h.repairThoseDue(r)
}

func (h *shared) allRepairs() []repair {
	h.repairs.mu.Lock()
	defer h.repairs.mu.Unlock()
	return h.repairs.all
}

func (h *shared) Repair(phase segment.Phase) {
	repairs := slices.DeleteFunc(slices.Clone(h.allRepairs()), func(r repair) bool { return r.Phase != phase })
	if phase == segment.Library {
		h.poll()
	}
	if phase == segment.Aside {
		h.eachDue(repairs, h.runAside)
	} else {
		h.repairThoseDue(repairs...)
	}
}

func (h *shared) poll() {
	for _, r := range h.allRepairs() {
		if r.Poll != nil {
			r.Poll()
		}
	}
}

func (h *shared) runAside(r repair, due uint64) { h.goAside(func() { h.runRepair(r, due) }) }

func (h *shared) continueAside(f func(context.Context)) {
	if !h.beginRepair() {
		return
	}
	h.set.beginStep() // before the repair that has asked for this counts as done
	h.goAside(func() {
		defer h.repairs.running.Done()
		defer h.set.endStep()
		if f(h.repairs.ctx); (Host{h.set}).Closing() {
			h.upset()
		}
	})
}

func (h *shared) goAside(f func()) {
	done := make(chan struct{})
	h.repairs.mu.Lock()
	defer h.repairs.mu.Unlock()
	h.repairs.aside = append(h.repairs.aside, done)
	go func() {
		f()
		h.repairs.mu.Lock()
		defer h.repairs.mu.Unlock()
		h.repairs.aside = slices.DeleteFunc(h.repairs.aside, func(c chan struct{}) bool { return c == done })
		close(done)
	}()
}

func (h *shared) AwaitRepairs() {
	h.repairs.mu.Lock()
	aside := slices.Clone(h.repairs.aside)
	h.repairs.mu.Unlock()
	for _, done := range aside {
		<-done
	}
}

func (h *shared) repairThoseDue(repairs ...repair) { h.eachDue(repairs, h.runRepair) }

func (h *shared) eachDue(repairs []repair, run func(r repair, due uint64)) {
	departures, _ := h.seg.Departures()
	h.settleAll(departures)
	upsets := h.stakeholders.all.Load()
	for _, r := range repairs {
		due := upsets + r.head.retries.Load()
		if r.EveryDeath {
			due += h.seg.Burials()
		}
		// Not at every poll, which would hide a lost wake.
		abandoned := r.Abandoned != nil && r.asked.Swap(departures+1) != departures+1 && r.Abandoned()
		if abandoned || r.head.repaired[r.reach].Load() != due {
			run(r, due)
		}
	}
}

// returnHolds comes once this opening has ended. Closing only the set is no departure,
// so it prompts the peers for what is left to a user's function.
func (h *shared) returnHolds(repairs []repair) {
	for _, r := range repairs {
		if r.Abandoned != nil && r.Abandoned() {
			r.run()
			h.leaveToPeers(r)
		}
	}
}

func (h *shared) upset() {
	h.stakeholders.all.Add(1)
	h.seg.Prompt()
}

func (h *shared) leaveToPeers(r repair) {
	r.head.retries.Add(1)
	h.seg.Prompt()
}

func (h *shared) runRepair(r repair, due uint64) {
	if !h.beginRepair() {
		return
	}
	defer h.repairs.running.Done()
	stall.Bound() // this may be the poll, which makes only raw calls
	host := Host{h.set}
	host.Step(func() {
		r.run()
		hook.At("repair.region.done")
		// Only now: had this process died or stopped above, another would repair.
		if host.Closing() {
			h.leaveToPeers(r) // they may have looked, and left the rest to this one
			return
		}
		for reach := range r.reach + 1 {
			r.head.repaired[reach].Store(due)
		}
	})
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
	for _, r := range all {
		r.dropDuty()
	}
	h.repairs.running.Wait()
	return all
}

// repairSlots frees the slots of the dead, and pays their wakes.
func (h *shared) repairSlots() {
	set, inStep := h.set, h.stakeholders.inStep.Load()
	wakeAll := h.stakeholders.woken.Load() != inStep
	var wakes Wakes
	for index, c := range set.cells.All() {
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
	}
	wakes.Flush()
	h.repairVacancy()
	h.stakeholders.woken.Store(inStep)
}
