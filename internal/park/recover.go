package park

// Every process repairs the regions that it has open, and a region is also
// repaired when it is opened; so a death is made good even if no survivor knew
// of the region. Several processes may repair at once, or die repairing, while
// the rest carry on. A repair must therefore be idempotent and never block.

import (
	"slices"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

type repair struct {
	region *Region
	run    func()
}

// OnDeparture has run called whenever slots may have been abandoned in region:
// after a process has gone, and when this one closes the set.
func (set *Set) OnDeparture(region *Region, run func()) {
	if set.capacity == 0 {
		return
	}
	r := repair{region, run}
	set.repairsMu.Lock()
	set.repairs = append(set.repairs, r)
	set.repairsMu.Unlock()
	if set.seg != nil {
		set.repairIfDue(r)
	}
}

func (set *Set) registeredRepairs() []repair {
	set.repairsMu.Lock()
	defer set.repairsMu.Unlock()
	return slices.Clip(set.repairs)
}

func (set *Set) recover() {
	for _, r := range set.registeredRepairs() {
		set.repairIfDue(r)
	}
}

func (set *Set) repairIfDue(r repair) {
	departures, _ := set.seg.Departures()
	if r.region.recovered.Load() == departures {
		return
	}
	r.run()
	pause.At("recover.region.repaired")
	// Only now: had this process died or stopped above, another would repair.
	r.region.recovered.Store(departures)
	set.SyncRace()
}

func (set *Set) repairAll() {
	for _, r := range set.registeredRepairs() {
		r.run()
	}
}

// repairSlots frees the slots of the dead and wakes everyone else. A dead waker
// may have changed any protocol's state and not nudged, or nudged and not paid,
// and its debts cannot be told from a live one's.
func (set *Set) repairSlots() {
	var wakes Wakes
	defer wakes.Flush()
	for i := range set.Extent() {
		c := set.cells.At(i)
		if owner := c.owner.Load(); owner != 0 && !set.Alive(shm.Process(owner)) {
			c.takeOver(owner, 0)
		} else if w := c.load(); w&rung != 0 {
			wakes.get().owe(set, i, c, w)
		} else {
			wakes.Nudge(set, i)
		}
	}
	if timer := set.header.timer.Load(); !set.Alive(shm.Process(timer)) {
		set.header.timer.CompareAndSwap(timer, 0)
	}
}

// NudgeAll makes every sleeper check its condition again.
func (wakes *Wakes) NudgeAll(set *Set) {
	for i := range set.Extent() {
		wakes.Nudge(set, i)
	}
}
