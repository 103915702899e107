package park

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/internal/wakepipe"
	"github.com/wakeup/wakeup/wake"
)

// A Batch holds wakes that are owed, so that they can be paid together once
// every lock is dropped. The zero Batch is empty.
type Batch struct {
	// Backend, if set, pays the futex wakes, whatever sets they are for.
	Backend *wake.Backend

	payer    *Set // the first that is owed a wake; its backend pays
	shares   []share
	sleepers uint32
	flushes  uint32

	local     table.Buffer[*Slot] // goroutines of this process, oldest first
	pipeWakes []pipeWake
	doorbells []doorbellWake
	futexes   []futexWake
	kernel    wake.Batch
}

// A share is one set's part of a batch.
type share struct {
	set         *Set
	sleepers    uint64
	futexes     uint64
	inStep      bool // the set counts the batch as a step
	hasDoorbell [segment.MaxProcesses / 64]uint64
}

// shareOf returns a share that is good until the next call.
func (b *Batch) shareOf(set *Set) *share {
	for i := range b.shares {
		if b.shares[i].set == set {
			return &b.shares[i]
		}
	}
	b.shares = append(b.shares, share{set: set})
	return &b.shares[len(b.shares)-1]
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
	if s := b.shareOf(set); !s.inStep {
		set.beginStep()
		s.inStep = true
	}
}

// owe records the wake of a cell that held w before the caller marked it owed.
// If the owner has changed since, the old one woke by itself and the new one
// gets a harmless stray.
func (b *Batch) owe(set *Set, index uint32, c *cell, w word) {
	if b.payer == nil {
		b.payer = set
	}
	share, first := b.shareOf(set), w&owed == 0
	if first {
		b.sleepers++
		share.sleepers++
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
		b.pipeWakes = append(b.pipeWakes, pipeWake{set: set, owner: owner, index: index})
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
	if has, bit := &b.shareOf(set).hasDoorbell[owner.Index()/64], uint64(1)<<(owner.Index()%64); *has&bit == 0 {
		*has |= bit
		b.doorbells = append(b.doorbells, doorbellWake{set: set, bell: bell})
	}
}

type pipeWake struct {
	set    *Set
	owner  segment.Process
	index  uint32
	writer *wakepipe.Writer // from reachPipes until the flush; nil if the doorbell stands in
}

// reachPipes counts each write as a futex wake, which it stands in for.
func (b *Batch) reachPipes() {
	for i := range b.pipeWakes {
		k := &b.pipeWakes[i]
		if k.writer = k.set.reachPipe(k.owner); k.writer == nil {
			b.markReady(k.set, k.owner, k.index)
		} else {
			b.kernel.AddPipe(k.writer.Descriptor)
			b.shareOf(k.set).futexes++
		}
	}
}

// releasePipes follows the flush. If any entry of that failed, it finds the pipes that are full
// by writing to each again, and marks their sleepers' doorbells.
func (b *Batch) releasePipes(anyFailed bool) {
	for _, k := range b.pipeWakes {
		if k.writer == nil {
			continue
		}
		if anyFailed && wakepipe.Write(k.writer.Descriptor) != nil {
			b.markReady(k.set, k.owner, k.index)
		}
		k.writer.Release()
	}
	clear(b.pipeWakes)
	b.pipeWakes = b.pipeWakes[:0]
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
	if b.addFutex(f) {
		b.shareOf(set).futexes++
	}
}

// Flush pays every wake, and leaves b empty.
func (b *Batch) Flush() {
	if b.payer == nil {
		_, _ = b.flushKernel(b.Backend) // only a pipe can fail
	} else {
		b.flushSlots()
	}
	for i := range b.shares {
		if b.shares[i].inStep {
			b.shares[i].set.endStep()
		}
		b.shares[i].set.syncRace()
		b.shares[i].set = nil
	}
	b.payer, b.shares = nil, b.shares[:0]
}

func (b *Batch) flushSlots() {
	hook.At("batch.flush.entered")
	var sample observe.Sample
	if b.flushes++; (b.sleepers >= observe.SampleEvery || b.flushes%observe.SampleEvery == 0) && b.timing() {
		sample = observe.BeginSample()
	}

	// Other processes first, so that they work while this one readies its own.
	b.reachPipes()
	if b.releasePipes(b.flushRemote()); len(b.doorbells) != 0 {
		b.flushRemote()
	}
	wakeGoroutines(b.local.Items)

	for i := range b.shares {
		if s := &b.shares[i]; s.sleepers != 0 { // none, if others had set out to wake them all
			s.set.ownCounters().CountBatch(s.sleepers)
			s.set.ownCounters().EndFlush(sample)
		}
	}
	b.local.Reset()
	b.sleepers = 0
}

// flushRemote makes every wake that takes a system call, and reports whether any failed.
func (b *Batch) flushRemote() (anyFailed bool) {
	for i := range b.doorbells {
		d := &b.doorbells[i]
		if d.begun, d.needed = d.bell.event.BeginNotify(); d.needed {
			b.addFutexOf(d.set, futexWake{d.bell.event.Futex(), 1, futex.Shared})
		}
	}
	if len(b.futexes)+b.kernel.Len() != 0 {
		stats, err := b.flushKernel(b.backend())
		b.countKernel(stats)
		anyFailed = err != nil && !errors.Is(err, wake.ErrClosed)
	}
	for _, d := range b.doorbells {
		if d.needed {
			d.bell.event.EndNotify(d.begun)
		}
	}
	if len(b.pipeWakes) != 0 { // a second round may follow
		for i := range b.shares {
			s := &b.shares[i]
			s.futexes, s.hasDoorbell = 0, [len(s.hasDoorbell)]uint64{}
		}
	}
	clear(b.doorbells)
	b.doorbells = b.doorbells[:0]
	return anyFailed
}

// backend is nil only if no set that is owed a wake has one, and then no wake is a pipe's.
func (b *Batch) backend() *wake.Backend {
	backend := cmp.Or(b.Backend, b.payer.backend)
	for i := 0; backend == nil && i < len(b.shares); i++ {
		backend = b.shares[i].set.backend
	}
	return backend
}

func (b *Batch) timing() bool {
	return slices.ContainsFunc(b.shares, func(s share) bool { return s.set.timing() })
}

func (b *Batch) countKernel(stats wake.Stats) {
	for i := range b.shares {
		if s := &b.shares[i]; s.set != b.payer {
			s.set.countKernel(s.take(&stats))
		}
	}
	stats.Flushes = min(stats.Flushes, stats.RingWakes+stats.FutexWakes)
	b.payer.countKernel(stats)
}

func (b *Batch) flushKernel(backend *wake.Backend) (stats wake.Stats, err error) {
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
		stats, err = backend.Flush(&b.kernel)
	}
	clear(b.futexes)
	b.futexes = b.futexes[:0]
	return stats, err
}
