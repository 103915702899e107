package park

// A process's stake in a set counts what it would leave undone if it died now: the
// slots that it has, and the steps that it is in. Each is counted before it changes
// anything shared, and uncounted after. A departure then costs what it has to:
//
//	no stake    nothing
//	slots       every region is repaired, and the wakes that show as owed are paid
//	a step      that, and every sleeper is woken, since a wake may be due that shows nowhere

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

type stake struct{ slots, steps atomic.Int32 }

// beginStep costs nothing in ordinary memory, where nobody outlives this process.
func (set *Set) beginStep() {
	if set.steps != nil {
		set.steps.Add(1)
	}
}

func (set *Set) endStep() {
	if set.steps != nil {
		set.steps.Add(-1)
	}
}

type upsets struct {
	all    atomic.Uint64 // departures that left a stake; each makes every repair due
	inStep atomic.Uint64 // those that left a step; counted first
	woken  atomic.Uint64 // how many of those every sleeper has been woken for

	openings atomic.Uint32
}

// stakeholders says whose stake is in each process's row of counters.
type stakeholders struct {
	*upsets
	rows []atomic.Uint32 // a segment.Process, from its opening of the set until it is settled

	settled atomic.Uint64 // the departures that this process has been through the rows for
}

func (s *stakeholders) place(l *table.Layout) {
	s.upsets, s.rows = table.Place[upsets](l), table.PlacePerProcess[atomic.Uint32](l)
}

// takeRow leaves the row alone if this attachment had the set open before, since a
// step of that handle's may still be under way.
func (h *shared) takeRow() {
	set := h.set
	own, row := &set.ownCounters().stake, &h.stakeholders.rows[set.self.Index()]
	if h.settle(set.self.Index()); segment.Process(row.Load()) != set.self {
		own.slots.Store(0)
		own.steps.Store(0)
		row.Store(uint32(set.self))
	}
}

// settleAll turns the stakes of those who are gone into upsets.
func (h *shared) settleAll(departures uint64) {
	if h.stakeholders.settled.Load() != departures {
		for index := range h.stakeholders.rows {
			h.settle(index)
		}
		h.stakeholders.settled.Store(departures)
	}
}

// settle counts the upset before it forgets the process, so a death in between only
// counts it twice. A successor resets the stake only after both.
func (h *shared) settle(index int) {
	row := &h.stakeholders.rows[index]
	last := row.Load()
	if last == 0 || h.set.alive(segment.Process(last)) {
		return
	}
	left := &h.set.counters[index].stake
	inStep := left.steps.Load() != 0
	if inStep {
		h.stakeholders.inStep.Add(1)
	}
	if inStep || left.slots.Load() != 0 {
		h.stakeholders.all.Add(1)
	}
	hook.At("repair.stake.counted")
	h.set.timer.CompareAndSwap(last, 0)
	row.CompareAndSwap(last, 0)
}
