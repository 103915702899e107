package park

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/wake"
)

const maxReasons = 11

// counters is one process's row. The next process at that index carries on
// from where it stands, so sums never fall.
type counters struct {
	observe.WaitCounters
	slotWaits atomic.Uint64

	flushes, ringWakes, ringCalls, futexWakes, futexCalls, shortSubmits atomic.Uint64

	backend   atomic.Uint32 // a backendStatus
	fallbacks [maxReasons]atomic.Uint32

	usage usage // on a cache line of its own, and not carried on
	_     [52]byte
}

// A backendStatus is a wake.Reason above a wake.Kind.
type backendStatus uint32

func (s backendStatus) status() wake.Status {
	return wake.Status{Kind: wake.Kind(s), Reason: wake.Reason(s >> 8)}
}

func (set *Set) ownCounters() *counters { return &set.counters[set.self.Index()] }

func (set *Set) timing() bool { return set.timer.Load() != 0 }

func (set *Set) setTiming(on bool) {
	if on {
		set.timer.CompareAndSwap(0, uint32(set.self))
	} else {
		set.timer.CompareAndSwap(uint32(set.self), 0)
	}
	set.syncRace()
}

func (set *Set) countKernel(stats wake.Stats) {
	row := set.ownCounters()
	add := func(counter *atomic.Uint64, n uint64) {
		if n != 0 {
			counter.Add(n)
		}
	}
	add(&row.flushes, stats.Flushes)
	add(&row.ringWakes, stats.RingWakes)
	add(&row.ringCalls, stats.RingCalls)
	add(&row.futexWakes, stats.FutexWakes)
	add(&row.futexCalls, stats.FutexCalls)
	add(&row.shortSubmits, stats.ShortSubmits)
	set.noteBackend()
}

// noteBackend copies the backend's status to where every process can read it.
func (set *Set) noteBackend() {
	if set.backend == nil {
		return
	}
	row, status := set.ownCounters(), set.backend.Status()
	if now := uint32(status.Reason)<<8 | uint32(status.Kind); row.backend.Load() != now {
		row.backend.Store(now)
	}
	if status.Reason != 0 && !set.fellBack.Load() && !set.fellBack.Swap(true) {
		row.fallbacks[status.Reason%maxReasons].Add(1)
	}
}
