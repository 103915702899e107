package park

import (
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
func (h Host) AddWaiter(f *observe.Figures, index uint32) {
	if owner := h.Owner(index); h.Alive(owner) {
		f.AddWaiters(owner, 1)
	}
}

// Opener returns the process of a Session, or 0 if that has been forgotten.
func (h Host) Opener(o Session) segment.Process {
	bell := h.set.doorbells.of(segment.Process(o))
	if bell == nil {
		return h.set.self
	}
	if session := bell.session.Load(); Session(session>>32) == o {
		return segment.Process(session)
	}
	return 0
}

// CountEnd counts a wait that cause has ended, if that is a context's error, and returns
// cause. Call.Await counts its own.
func (h Host) CountEnd(p observe.Purpose, cause error) error {
	return h.set.ownCounters().CountEnd(p, cause)
}

// reporterOf returns the reporter of a primitive, on a set of any kind.
func (set *Set) reporterOf(name string, k kind.Kind, p Protocol) observe.Reporter {
	_, readOnly := set.backing.(*ReadOnly)
	_, private := set.backing.(*growing) // so its waits are the primitive's alone
	read := func() observe.Figures {
		if !readOnly {
			if poll := p.Policy().Poll; poll != nil {
				poll() // which starts the ages of new holds
			}
		}
		f := p.Figures(Host{set})
		f.Name, f.Set, f.Kind, f.Who = name, set.name, k, set.backing.who
		raiseAges(&f)
		if private {
			f.Waits = set.figures().Waits
		}
		return set.unlessClosed(f)
	}
	if private {
		return observe.ReporterOf(p, read, set.setTiming)
	}
	return observe.ReporterOf(p, read, nil)
}

// raiseAges dates what a stopped or dead process took from when it last ran, if that is
// earlier. It leaves out what is handed to a process, which may have come since.
func raiseAges(f *observe.Figures) {
	for i, hold := range f.Holds {
		// Who is asked about every holder, since a reader outside keeps only the answers given.
		if peer := f.Who(hold.Process); hold.Role != observe.Permit && hold.Role != observe.Next && hold.Role != observe.Away && hold.Role != observe.Full {
			f.Holds[i].Age = max(hold.Age, peer.Silence)
		}
	}
	if f.Oldest != nil {
		f.Oldest.Age = max(f.Oldest.Age, f.Who(f.Oldest.Process).Silence)
	}
}

// figures describes the set itself.
func (set *Set) figures() observe.Figures {
	waits := new(observe.Waits)
	f := observe.Figures{Name: set.name, Kind: setKind, Who: set.backing.who, Waits: waits}
	for i := range set.counters {
		set.counters[i].AddTo(waits)
		waits.SlotWaits += set.counters[i].slotWaits.Load()
		if behind := int(set.counters[i].usage.behind.Load()); behind > 0 && set.alive(set.userOf(i)) {
			f.AddWaiters(set.userOf(i), behind)
		}
	}
	for index, c := range set.cells.All() {
		if c.process() != 0 {
			f.Taken++
		}
		if c.load()&armed != 0 {
			Host{set}.AddWaiter(&f, index)
		}
	}
	waits.Asleep = f.WaiterCount()
	set.backing.addFigures(&f)
	return set.unlessClosed(f)
}

func (*growing) addFigures(*observe.Figures) {}

func (f *fixed) addFigures(figures *observe.Figures) {
	figures.Capacity, figures.SlotWanted = uint64(f.capacity), new(f.slotWait.wanted())
	if f.set.backend != nil || f.set.doorbells.all != nil {
		figures.Kernel = f.set.kernelFigures()
	}
}

func (h *shared) addFigures(f *observe.Figures) {
	h.fixed.addFigures(f)
	_, deaths := h.seg.Departures()
	f.Peers = &observe.Peers{
		Attached: len(h.seg.Peers()), Stopped: h.seg.Stopped(), Deaths: deaths, NameLost: errors.Is(h.seg.CheckName(), segment.ErrNameLost),
	}
}

func (o *ReadOnly) addFigures(f *observe.Figures) {
	o.fixed.addFigures(f)
	f.Peers = observe.PeersOf(&o.segment.HeaderInfo)
}

// userOf returns the process that a row of counters is for, or 0.
func (set *Set) userOf(row int) segment.Process {
	if set.doorbells.all == nil {
		return set.self
	}
	return segment.Process(set.doorbells.all[row].session.Load())
}

func (set *Set) kernelFigures() *observe.Kernel {
	k := observe.Kernel{Live: map[segment.Process]wake.Status{}, Fallbacks: map[wake.Reason]uint64{}}
	for i := range set.counters {
		row := &set.counters[i]
		k.Flushes += row.flushes.Load()
		k.RingWakes += row.ringWakes.Load()
		k.RingCalls += row.ringCalls.Load()
		k.FutexWakes += row.futexWakes.Load()
		k.FutexCalls += row.futexCalls.Load()
		k.ShortSubmits += row.shortSubmits.Load()
		if user := set.userOf(i); set.alive(user) {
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
