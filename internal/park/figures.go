package park

import (
	"context"
	"errors"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// Owner returns the process that has a slot, for Figures.
func (h Host) Owner(index uint32) segment.Process {
	return h.set.cells.At(index).process()
}

// Asleep reports whether a slot's owner sleeps, for whatever reason.
func (h Host) Asleep(index uint32) bool { return h.set.cells.At(index).load()&armed != 0 }

// AddWaiter counts a slot's owner, unless that is gone.
func (h Host) AddWaiter(present *observe.Present, index uint32) {
	if owner := h.Owner(index); h.Alive(owner) {
		present.AddWaiters(owner, 1)
	}
}

// Opener returns the process of an Opening, or 0 if that has been forgotten.
func (h Host) Opener(o Opening) segment.Process {
	bell := h.set.doorbells.of(segment.Process(o))
	if bell == nil {
		return h.set.self
	}
	if opening := bell.opening.Load(); Opening(opening>>32) == o {
		return segment.Process(opening)
	}
	return 0
}

// CountEnd counts a wait that cause has ended, if that is a context's error, and returns
// cause. Call.Await counts its own.
func (h Host) CountEnd(cause error) error {
	switch row := h.set.ownCounters(); {
	case errors.Is(cause, context.Canceled):
		row.cancelled.Add(1)
	case errors.Is(cause, context.DeadlineExceeded):
		row.timedOut.Add(1)
	}
	return cause
}

func (s *Slot) countEnd(cause error) error {
	if s.uncounted {
		return cause
	}
	return Host{s.set}.CountEnd(cause)
}

// figuresOf is Figures, with what the protocol does not know.
func (set *Set) figuresOf(name string, k kind.Kind, p Protocol) observe.Figures {
	f := p.Figures(Host{set})
	if f.Present == nil {
		f.Present = new(observe.Present)
	}
	f.Present.Name, f.Present.Kind, f.Present.Set, f.Present.Who = name, k, set.name, set.home.who
	// A process has had what it took for as long as it has not run, noted or not. What is
	// handed to it may have come since.
	for i := range f.Present.Holds {
		hold := &f.Present.Holds[i]
		if peer := set.home.who(hold.Process); hold.Role != observe.Permit && hold.Role != observe.Next && hold.Role != observe.Away {
			hold.Age = max(hold.Age, peer.Silence)
		}
	}
	if oldest := f.Present.Oldest; oldest != nil {
		oldest.Age = max(oldest.Age, set.home.who(oldest.Process).Silence)
	}
	return f
}

func (set *Set) notedFiguresOf(name string, k kind.Kind, p Protocol) observe.Figures {
	if poll := p.Policy().Poll; poll != nil {
		poll()
	}
	return set.figuresOf(name, k, p)
}

// slotFigures describes the set itself.
func (set *Set) slotFigures() observe.Figures {
	waits, slots := new(observe.Waits), new(observe.Slots)
	present := &observe.Present{Name: set.name, Kind: setKind, Slots: slots, Who: set.home.who}
	for i := range set.counters {
		row := &set.counters[i]
		row.batchSizes.AddTo(&waits.BatchSizes)
		row.flushNanos.AddTo(&waits.FlushNanos)
		row.waitNanos.AddTo(&waits.WaitNanos)
		waits.SlotWaits += row.slotWaits.Load()
		waits.Cancelled += row.cancelled.Load()
		waits.TimedOut += row.timedOut.Load()
	}
	for index, c := range set.cells.All() {
		if c.process() != 0 {
			slots.Taken++
		}
		if c.load()&armed != 0 {
			waits.Asleep++
			Host{set}.AddWaiter(present, index)
		}
	}
	return observe.Figures{Present: present, Waits: waits}
}

// kernelFigures is told which process has the set open at each row.
func (set *Set) kernelFigures(userOf func(row int) segment.Process) *observe.Kernel {
	k := observe.Kernel{Live: map[segment.Process]wake.Status{}, Fallbacks: map[wake.Reason]uint64{}}
	for i := range set.counters {
		row := &set.counters[i]
		k.Flushes += row.flushes.Load()
		k.RingWakes += row.ringWakes.Load()
		k.RingCalls += row.ringCalls.Load()
		k.FutexWakes += row.futexWakes.Load()
		k.FutexCalls += row.futexCalls.Load()
		k.ShortSubmits += row.shortSubmits.Load()
		if user := userOf(i); set.alive(user) {
			k.Live[user] = backendStatus(row.backend.Load()).status()
		}
		for reason := range row.fallbacks {
			if n := row.fallbacks[reason].Load(); n != 0 {
				k.Fallbacks[wake.Reason(reason)] += uint64(n)
			}
		}
	}
	return &k
}

// unlessClosed returns f, or nothing if the set was closed while f was read.
func (set *Set) unlessClosed(f observe.Figures) observe.Figures {
	if set.closed.Load() {
		return observe.Figures{}
	}
	return f
}
