package park

// A process's usage of a set counts what it would leave undone if it died now: the
// slots that it has, and the steps that it is in. Each is counted before it changes
// anything shared, and uncounted after. A departure then costs what it has to:
//
//	neither    nothing
//	slots      every region is repaired, and the wakes that show as owed are paid
//	a step     that, and every sleeper is woken, since a wake may be due that shows nowhere

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

type usage struct {
	slots, steps atomic.Int32
	behind       atomic.Int32 // callers that sleep behind a Queue's watcher; only a figure
}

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

type usersState struct {
	epoch      atomic.Uint64 // rises whenever every region of the set needs repair
	leftInStep atomic.Uint64 // the departures from within a step; raised before epoch
	woken      atomic.Uint64 // how many of those, and of halts, every sleeper has been woken for
	reaped     atomic.Uint64 // the segment's departures when someone last went through the rows

	sessions atomic.Uint32
}

// users says whose usage is in each process's row of counters.
type users struct {
	*usersState
	rows []atomic.Uint32 // a segment.Process, from its opening of the set until it is reaped
}

func (u *users) place(l *table.Layout) {
	u.usersState, u.rows = table.Place[usersState](l), table.PlacePerProcess[atomic.Uint32](l)
}

// takeRow leaves the row alone if this attachment had the set open before, since a
// step of that handle's may still be under way.
func (h *shared) takeRow() {
	set := h.set
	own, row := &set.ownCounters().usage, &h.users.rows[set.self.Index()]
	h.reap(set.self.Index())
	if segment.Process(row.Load()) != set.self {
		own.slots.Store(0)
		own.steps.Store(0)
		own.behind.Store(0)
		row.Store(uint32(set.self))
	}
}

// reapAll reaps those who are gone, unless some process has since the last departure.
func (h *shared) reapAll(departures uint64) {
	if h.users.reaped.Load() == departures {
		return
	}
	for index := range h.users.rows {
		h.reap(index)
	}
	h.pruneRegions(h.allRepairs()...) // the runs that the leavers had last borrowed from
	hook.At("repair.users.reaped")
	h.users.reaped.Store(departures) // last, so that whoever finds it also finds the epoch
}

// reap frees the row of a process that is gone, and raises the epoch if that left anything. The
// epoch comes first, so a death in between only raises it twice. A successor resets the usage
// only after both.
func (h *shared) reap(index int) {
	row := &h.users.rows[index]
	last := row.Load()
	if last == 0 || h.set.alive(segment.Process(last)) {
		return
	}
	left := &h.set.counters[index].usage
	inStep := left.steps.Load() != 0
	if inStep {
		h.users.leftInStep.Add(1)
	}
	if inStep || left.slots.Load() != 0 {
		h.users.epoch.Add(1)
	}
	hook.At("repair.usage.counted")
	h.set.timer.CompareAndSwap(last, 0)
	row.CompareAndSwap(last, 0)
}
