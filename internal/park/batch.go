package park

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// A Batch collects the wakes that posts and nudges owe, so that they can be
// paid together once every lock is dropped. The zero Batch is empty.
type Batch struct {
	set      *Set // the first to owe a wake; its backend pays and its counters count
	sleepers uint32
	flushes  uint32

	local   []*Slot // goroutines of this process, oldest first
	bells   []bellRing
	futexes []futexWake
	kernel  wake.Batch

	bellsOf  *Set // whose doorbells hasBell describes
	hasBell  [shm.MaxProcesses / 64]uint64
	explicit *wake.Backend
}

type futexWake struct {
	word  *atomic.Uint32
	n     int32
	scope futex.Scope
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// Use makes b pay through backend, whatever sets it serves.
func (b *Batch) Use(backend *wake.Backend) { b.explicit = backend }

// Wakes is a Batch that is fetched only if a wake turns out to be owed.
type Wakes struct{ batch *Batch }

// Nudge makes the owner of a slot check its condition again, if it sleeps.
func (wakes *Wakes) Nudge(set *Set, index uint32) {
	pause.At("slot.nudge.entered")
	c := set.cells.At(index)
	for w := c.load(); w.needsRing(); w = c.load() {
		if c.swap(w, w|rung) {
			pause.At("slot.nudge.rung")
			wakes.get().owe(set, index, c, w)
			return
		}
	}
}

func (wakes *Wakes) get() *Batch {
	if wakes.batch == nil {
		wakes.batch = batches.Get().(*Batch)
	}
	return wakes.batch
}

// Flush pays what is owed.
func (wakes *Wakes) Flush() {
	if b := wakes.batch; b != nil {
		wakes.batch = nil
		b.Flush()
		batches.Put(b)
	}
}

// owe records the wake of a cell that the caller has rung, and that held w.
// If the owner has changed since, the old one woke by itself and the new one
// gets a harmless stray.
func (b *Batch) owe(set *Set, index uint32, c *cell, w word) {
	if b.set == nil {
		b.set = set
	}
	b.sleepers++
	if w&asThread != 0 {
		b.AddFutex(overlay.LowHalf(&c.word), 1, set.scope())
		return
	}
	owner := shm.Process(c.owner.Load())
	if owner == set.self {
		if s := set.slots.At(index).Load(); s != nil {
			b.local = append(b.local, s)
			return
		}
		// This handle may be closed, and the slot belong to its successor.
	}
	if owner != 0 && set.seg != nil {
		c.order.Store(b.sleepers)
		set.doorbells[owner.Index()].mark(index >> set.markShift)
		pause.At("doorbell.post.marked")
		b.addBell(set, owner.Index())
	}
}

func (b *Batch) addBell(set *Set, process int) {
	if b.bellsOf != set {
		b.bellsOf = set
		clear(b.hasBell[:])
	}
	if has, bit := &b.hasBell[process/64], uint64(1)<<(process%64); *has&bit == 0 {
		*has |= bit
		b.bells = append(b.bells, bellRing{set: set, bell: &set.doorbells[process]})
	}
}

// AddFutex records a wake of n sleepers on a word that is not a slot's.
func (b *Batch) AddFutex(word *atomic.Uint32, n int32, scope futex.Scope) {
	b.futexes = append(b.futexes, futexWake{word, n, scope})
}

// Flush pays every wake, and leaves b empty.
func (b *Batch) Flush() {
	set := b.set
	if set == nil {
		b.flushKernel(b.explicit)
		return
	}
	pause.At("batch.flush.entered")
	var start time.Duration
	if b.flushes++; set.timing() && (b.sleepers >= sampleEvery || b.flushes%sampleEvery == 0) {
		start = sinceStart()
	}

	// Other processes first, so that they work while this one readies its own.
	for i := range b.bells {
		if ring := &b.bells[i]; ring.begin() {
			b.AddFutex(&ring.bell.word, 1, futex.Shared)
		}
	}
	backend := b.explicit
	if backend == nil {
		backend = set.backend
	}
	if len(b.futexes) != 0 {
		set.countKernel(b.flushKernel(backend))
	}
	for i := range b.bells {
		b.bells[i].end()
	}
	for _, s := range b.local {
		s.deliver()
	}

	set.countFlush(b.sleepers, start)
	clear(b.local)
	clear(b.bells)
	b.local, b.bells = b.local[:0], b.bells[:0]
	b.set, b.bellsOf, b.sleepers = nil, nil, 0
}

func (b *Batch) flushKernel(backend *wake.Backend) (stats wake.Stats) {
	pause.At("batch.flush.ringing")
	for _, f := range b.futexes {
		if backend == nil {
			FutexWake(f.word, int(f.n), f.scope)
		} else {
			b.kernel.Add(f.word, int(f.n), f.scope)
		}
	}
	if b.kernel.Len() != 0 {
		// A backend that is closed or has lost its ring still delivers every
		// wake, and its Status tells the rest.
		stats, _ = backend.Flush(&b.kernel)
	}
	clear(b.futexes)
	b.futexes = b.futexes[:0]
	return stats
}
