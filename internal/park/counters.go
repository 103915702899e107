package park

import (
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// sampleEvery is how many sleeps or small flushes there are to one timed.
const sampleEvery = 64

const maxReasons = 16

// counters is one process's row. The next process at that index carries on
// from where it stands, so sums never fall.
type counters struct {
	batchSizes, flushNanos, waitNanos observe.Recorder

	flushes, ringWakes, ringCalls, futexWakes, futexCalls, shortSubmits atomic.Uint64

	slotWaits atomic.Uint64

	using     atomic.Uint32 // a wake.Kind
	fallbacks [maxReasons]atomic.Uint32
	_         [28]byte

	stake stake // on a cache line of its own, and not carried on
	_     [56]byte
}

var processStart = time.Now()

func sinceStart() time.Duration { return time.Since(processStart) }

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

func (set *Set) countFlush(sleepers uint32, start time.Duration) {
	row := set.ownCounters()
	if sleepers != 0 { // none, if others had set out to wake them all
		row.batchSizes.Record(uint64(sleepers))
	}
	if start != 0 {
		row.flushNanos.Record(uint64(sinceStart() - start))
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
	if row.using.Load() != uint32(status.Kind) {
		row.using.Store(uint32(status.Kind))
	}
	if status.Reason != 0 && !set.fellBack.Load() && !set.fellBack.Swap(true) {
		row.fallbacks[status.Reason%maxReasons].Add(1)
	}
}

func (set *Set) waitFigures() *observe.Waits {
	var waits observe.Waits
	for i := range set.counters {
		row := &set.counters[i]
		row.batchSizes.AddTo(&waits.BatchSizes)
		row.flushNanos.AddTo(&waits.FlushNanos)
		row.waitNanos.AddTo(&waits.WaitNanos)
		waits.SlotWaits += row.slotWaits.Load()
	}
	for _, c := range set.cells.All() {
		if c.load()&armed != 0 {
			waits.Asleep++
		}
	}
	return &waits
}

// kernelFigures is told which process has the set open at each row.
func (set *Set) kernelFigures(userOf func(row int) shm.Process) *observe.Kernel {
	if set.backend == nil {
		return nil
	}
	k := observe.Kernel{Using: map[wake.Kind]int{}, Fallbacks: map[wake.Reason]uint64{}}
	for i := range set.counters {
		row := &set.counters[i]
		k.Flushes += row.flushes.Load()
		k.RingWakes += row.ringWakes.Load()
		k.RingCalls += row.ringCalls.Load()
		k.FutexWakes += row.futexWakes.Load()
		k.FutexCalls += row.futexCalls.Load()
		k.ShortSubmits += row.shortSubmits.Load()
		if set.alive(userOf(i)) {
			k.Using[wake.Kind(row.using.Load())]++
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
