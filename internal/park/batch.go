package park

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// A Batch holds wakes that are owed, so that they can be paid together once
// every lock is dropped. The zero Batch is empty.
type Batch struct {
	// Backend, if set, pays the futex wakes, whatever sets they are for.
	Backend *wake.Backend

	set      *Set // the first to owe a wake; its backend pays and its counters count
	sleepers uint32
	flushes  uint32
	stakedIn []*Set // those that count this batch as a step

	local     table.Buffer[*Slot] // goroutines of this process, oldest first
	doorbells []doorbellWake
	futexes   []futexWake
	kernel    wake.Batch

	doorbellsOf *Set // whose doorbells hasDoorbell describes
	hasDoorbell [shm.MaxProcesses / 64]uint64
}

type futexWake struct {
	word  *atomic.Uint32
	n     int32
	scope futex.Scope
}

// beginStep gives this process a stake in set until the flush.
func (b *Batch) beginStep(set *Set) {
	if set.steps != nil && !slices.Contains(b.stakedIn, set) {
		set.beginStep()
		b.stakedIn = append(b.stakedIn, set)
	}
}

// owe records the wake of a cell that held w before the caller marked it owed.
// If the owner has changed since, the old one woke by itself and the new one
// gets a harmless stray.
func (b *Batch) owe(set *Set, index uint32, c *cell, w word) {
	if b.set == nil {
		b.set = set
	}
	first := w&owed == 0
	if first {
		b.sleepers++
	}
	if w&asThread != 0 {
		b.addFutex(futexWake{overlay.LowHalf(&c.word), 1, set.scope})
		return
	}
	owner := c.process()
	if owner == set.self {
		if s := set.slots.At(index).Load(); s != nil {
			b.local.Append(s)
			return
		}
		// This handle may be closed, and the slot belong to its successor.
	}
	if bell := set.doorbells.of(owner); bell != nil {
		if first {
			c.order.Store(b.sleepers)
		}
		bell.mark(index >> set.doorbells.shift)
		pause.At("doorbell.post.marked")
		b.addDoorbell(set, bell, owner.Index())
	}
}

func (b *Batch) addDoorbell(set *Set, bell *doorbell, process int) {
	if b.doorbellsOf != set {
		b.doorbellsOf = set
		clear(b.hasDoorbell[:])
	}
	if has, bit := &b.hasDoorbell[process/64], uint64(1)<<(process%64); *has&bit == 0 {
		*has |= bit
		b.doorbells = append(b.doorbells, doorbellWake{set: set, bell: bell})
	}
}

// WakeAll owes a wake to every sleeper on a shared word that is not a slot's. A
// nil b pays at once.
func (b *Batch) WakeAll(word *atomic.Uint32) {
	if b == nil {
		wakeFutex(word, futex.All, futex.Shared)
	} else {
		b.addFutex(futexWake{word, futex.All, futex.Shared})
	}
}

func (b *Batch) addFutex(f futexWake) {
	if n := len(b.futexes); n == 0 || b.futexes[n-1] != f {
		b.futexes = append(b.futexes, f)
	}
}

// Flush pays every wake, and leaves b empty.
func (b *Batch) Flush() {
	if b.set == nil {
		b.flushKernel(b.Backend)
	} else {
		b.flushSlots(b.set)
	}
	for i, set := range b.stakedIn {
		set.endStep()
		b.stakedIn[i] = nil
	}
	b.stakedIn = b.stakedIn[:0]
}

func (b *Batch) flushSlots(set *Set) {
	pause.At("batch.flush.entered")
	var start time.Duration
	if b.flushes++; set.timing() && (b.sleepers >= sampleEvery || b.flushes%sampleEvery == 0) {
		start = sinceStart()
	}

	// Other processes first, so that they work while this one readies its own.
	for i := range b.doorbells {
		if d := &b.doorbells[i]; d.begin() {
			b.addFutex(futexWake{&d.bell.word, 1, futex.Shared})
		}
	}
	backend := b.Backend
	if backend == nil {
		backend = set.backend
	}
	if len(b.futexes) != 0 {
		set.countKernel(b.flushKernel(backend))
	}
	for i := range b.doorbells {
		b.doorbells[i].end()
	}
	for _, s := range b.local.Items {
		s.wakeGoroutine()
	}

	set.countFlush(b.sleepers, start)
	b.local.Reset()
	clear(b.doorbells)
	b.doorbells = b.doorbells[:0]
	b.set, b.doorbellsOf, b.sleepers = nil, nil, 0
}

func (b *Batch) flushKernel(backend *wake.Backend) (stats wake.Stats) {
	pause.At("batch.flush.gathered")
	for _, f := range b.futexes {
		if backend == nil {
			wakeFutex(f.word, int(f.n), f.scope)
		} else {
			b.kernel.Add(f.word, int(f.n), f.scope)
		}
	}
	if b.kernel.Len() != 0 {
		// A backend that is closed or has lost its ring still makes every wake,
		// and its Status tells the rest.
		stats, _ = backend.Flush(&b.kernel)
	}
	clear(b.futexes)
	b.futexes = b.futexes[:0]
	return stats
}
