package park

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/wake"
)

// A Batch holds wakes that are owed, so that they can be paid together once
// every lock is dropped. The zero Batch is empty.
type Batch struct {
	// Backend, if set, pays the futex wakes, whatever sets they are for.
	Backend *wake.Backend

	set      *Set // the first to owe a wake; its backend pays
	sleepers uint32
	others   []share // what is not the first set's
	flushes  uint32
	stepsIn  []*Set // those that count this batch as a step

	local     table.Buffer[*Slot] // goroutines of this process, oldest first
	pipeWakes []pipeWake
	doorbells []doorbellWake
	futexes   []futexWake
	kernel    wake.Batch

	doorbellsOf *Set // whose doorbells hasDoorbell describes
	hasDoorbell [segment.MaxProcesses / 64]uint64
}

// A share is what one set is to count of a batch.
type share struct {
	set      *Set
	sleepers uint32
	futexes  uint64
}

func (b *Batch) shareOf(set *Set) *share {
	at := slices.IndexFunc(b.others, func(s share) bool { return s.set == set })
	if at < 0 {
		at, b.others = len(b.others), append(b.others, share{set: set})
	}
	return &b.others[at]
}

// take moves the share's wakes out of stats. The ring's calls stay, as they serve all.
func (s *share) take(stats *wake.Stats) (own wake.Stats) {
	own.RingWakes = min(s.futexes, stats.RingWakes)
	own.FutexWakes = min(s.futexes-own.RingWakes, stats.FutexWakes)
	own.FutexCalls = min(own.FutexWakes, stats.FutexCalls)
	own.Flushes = min(own.RingWakes+own.FutexWakes, 1)
	stats.RingWakes -= own.RingWakes
	stats.FutexWakes -= own.FutexWakes
	stats.FutexCalls -= own.FutexCalls
	return own
}

type futexWake struct {
	word  *atomic.Uint32
	n     int32
	scope futex.Scope
}

// beginStep counts a step in set until the flush.
func (b *Batch) beginStep(set *Set) {
	if set.steps != nil && !slices.Contains(b.stepsIn, set) {
		set.beginStep()
		b.stepsIn = append(b.stepsIn, set)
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
		if b.sleepers++; set != b.set {
			b.shareOf(set).sleepers++
		}
	}
	if w&armed == asThread {
		if c.process() == set.self {
			if s := set.slots.At(index).Load(); s != nil {
				s.wokenRemotely.Store(false)
			}
		}
		b.addFutexOf(set, futexWake{table.LowHalf(&c.word), 1, set.scope})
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
	switch {
	case set.doorbells.of(owner) == nil:
	case w&armed == onPipe:
		b.pipeWakes = append(b.pipeWakes, pipeWake{set, owner, index})
	default:
		if first {
			c.order.Store(b.sleepers)
		}
		b.markReady(set, owner, index)
	}
}

func (b *Batch) markReady(set *Set, owner segment.Process, index uint32) {
	bell := set.doorbells.of(owner)
	bell.mark(index >> set.doorbells.shift)
	hook.At("doorbell.post.marked")
	b.addDoorbell(set, bell, owner.Index())
}

type pipeWake struct {
	set   *Set
	owner segment.Process
	index uint32
}

// flushPipes counts each as a futex wake, which it stands in for.
func (b *Batch) flushPipes() {
	flushes := uint64(1)
	for _, k := range b.pipeWakes {
		if k.set.wakePipe(k.owner) {
			k.set.countKernel(wake.Stats{Flushes: flushes, FutexWakes: 1, FutexCalls: 1})
			flushes = 0
		} else {
			b.markReady(k.set, k.owner, k.index)
		}
	}
	clear(b.pipeWakes)
	b.pipeWakes = b.pipeWakes[:0]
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

// WakeAll owes a wake to every sleeper on e, which it does not read.
func (b *Batch) WakeAll(e *waitq.Eventcount) {
	b.addFutex(futexWake{e.Futex(), futex.All, futex.Shared})
}

func (b *Batch) addFutex(f futexWake) (added bool) {
	if n := len(b.futexes); n != 0 && b.futexes[n-1] == f {
		return false
	}
	b.futexes = append(b.futexes, f)
	return true
}

func (b *Batch) addFutexOf(set *Set, f futexWake) {
	if b.addFutex(f) && set != b.set {
		b.shareOf(set).futexes++
	}
}

// Flush pays every wake, and leaves b empty.
func (b *Batch) Flush() {
	if b.set == nil {
		b.flushKernel(b.Backend)
	} else {
		b.flushSlots(b.set)
	}
	for i, set := range b.stepsIn {
		set.endStep()
		b.stepsIn[i] = nil
	}
	b.stepsIn = b.stepsIn[:0]
}

func (b *Batch) flushSlots(set *Set) {
	hook.At("batch.flush.entered")
	var start time.Duration
	if b.flushes++; (b.sleepers >= sampleEvery || b.flushes%sampleEvery == 0) && b.timing() {
		start = sinceStart()
	}

	// Other processes first, so that they work while this one readies its own.
	if len(b.pipeWakes) != 0 {
		b.flushPipes()
	}
	for i := range b.doorbells {
		d := &b.doorbells[i]
		if d.begun, d.needed = d.bell.event.BeginNotify(); d.needed {
			b.addFutexOf(d.set, futexWake{d.bell.event.Futex(), 1, futex.Shared})
		}
	}
	backend := b.Backend
	if backend == nil {
		backend = set.backend
	}
	if len(b.futexes) != 0 {
		b.countKernel(b.flushKernel(backend))
	}
	for _, d := range b.doorbells {
		if d.needed {
			d.bell.event.EndNotify(d.begun)
		}
	}
	wakeGoroutines(b.local.Items)

	for _, other := range b.others {
		other.set.countFlush(other.sleepers, start)
		b.sleepers -= other.sleepers
	}
	set.countFlush(b.sleepers, start)
	clear(b.others)
	b.others = b.others[:0]
	b.local.Reset()
	clear(b.doorbells)
	b.doorbells = b.doorbells[:0]
	b.set, b.doorbellsOf, b.sleepers = nil, nil, 0
}

func (b *Batch) timing() bool {
	return b.set.timing() || slices.ContainsFunc(b.others, func(s share) bool { return s.set.timing() })
}

func (b *Batch) countKernel(stats wake.Stats) {
	for i := range b.others {
		b.others[i].set.countKernel(b.others[i].take(&stats))
	}
	if stats.RingWakes+stats.FutexWakes == 0 {
		stats.Flushes = 0
	}
	b.set.countKernel(stats)
}

func (b *Batch) flushKernel(backend *wake.Backend) (stats wake.Stats) {
	hook.At("batch.flush.gathered")
	for _, f := range b.futexes {
		if backend == nil {
			waitq.WakeFutex(f.word, int(f.n), f.scope)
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
