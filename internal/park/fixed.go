package park

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/wake"
)

// fixed is the backing of a set of fixed size in ordinary memory, and the part of
// a shared one that hands out slots.
//
// A cell's owner is the truth; the free marks say where to look. Every free cell
// is marked, or is in the hands of a caller that is freeing or taking it. A
// marked cell may be taken: a borrower goes straight back to its last cell and
// leaves the mark, so steady borrowing never writes to the bitmap. The next
// search drops that mark, once.
//
// Each loan claims a cell anew, so that no process hoards them.
type fixed struct {
	alone
	set         *Set
	capacity    uint32
	ownsBackend bool
	errFull     error // made once, since a caller that waits meets it often

	state    *fixedState
	slotWait *slotWait
	free     table.Marks

	local *table.Space  // of Set.slots, which has pages only where this process has been
	held  *atomic.Int32 // how many slots this process has, or is taking or freeing
	next  atomic.Uint32 // where it looks for a free one

	emptied func(run uint32) // follows a release that leaves a whole run marked free; nil in ordinary memory
}

type fixedState struct {
	runs    atomic.Uint32 // runs of slots handed to processes
	stocked atomic.Bool   // every slot has been marked free
}

// NewFixed returns a set in ordinary memory. If backend is nil it makes its own.
func NewFixed(slots int, backend *wake.Backend) (*Set, error) {
	if err := checkSlots(slots); err != nil {
		return nil, err
	}
	f := new(fixed)
	f.init(f, table.OnHeap(slots), slots)
	f.set.space.Lay(nil, f.place)
	// Without futexes the set still serves goroutines.
	if err := f.start(backend); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	return f.set, nil
}

func checkSlots(slots int) error {
	if slots < 1 || slots > table.MaxSlots {
		return fmt.Errorf("%d slots is outside 1 to %d", slots, table.MaxSlots)
	}
	return nil
}

func (f *fixed) init(h backing, space *table.Space, slots int) {
	f.set, f.capacity, f.local = newSet(h, space), uint32(slots), table.InPages()
	f.local.Lay(nil, f.set.slots.Place)
	f.errFull = fmt.Errorf("%w: all %d are taken", ErrNoSlots, slots)
	f.set.slotQueue = newSlotQueue(f)
}

func (f *fixed) place(l *table.Layout) {
	f.set.space.Place(l)
	f.set.place(l)
	f.state = table.Place[fixedState](l)
	f.slotWait = table.Place[slotWait](l)
	f.free.Place(l)
}

func (f *fixed) start(backend *wake.Backend) (err error) {
	f.held = &f.set.ownCounters().usage.slots
	if !f.state.stocked.Load() {
		f.free.Fill()
		f.state.stocked.Store(true)
	}
	if backend == nil {
		if backend, err = wake.New(wake.Config{}); err != nil {
			return err
		}
		f.ownsBackend = true
	}
	f.set.backend = backend
	f.set.noteBackend()
	return nil
}

// open keeps no hold on p: in ordinary memory there is nobody to repair it for.
func (f *fixed) open(_ string, _ kind.Kind, p Protocol) error {
	f.set.space.Lay(nil, p.Place)
	p.Start(Host{f.set})
	return nil
}

func (f *fixed) acquire(style Style) (*Slot, error) {
	if style == Thread && f.set.backend == nil {
		return nil, fmt.Errorf("wakeup: sleeping as a thread: %w", errors.ErrUnsupported)
	}
	s := f.set.newSlot(style)
	if err := s.reserveThread(); err != nil {
		return nil, err
	}
	if err := f.claim(s, false); err != nil {
		return nil, err
	}
	return s, nil
}

func (f *fixed) lend() (*Slot, error) {
	s := f.spareSlot()
	if err := f.claim(s, false); err != nil {
		f.set.spare.Put(s)
		return nil, err
	}
	return s, s.enter()
}

func (f *fixed) spareSlot() *Slot {
	s, _ := f.set.spare.Get().(*Slot)
	if s == nil {
		s = f.set.newSlot(Auto)
		s.borrowed = true
	}
	return s
}

func (f *fixed) takeBack(s *Slot) {
	f.release(s)
	s.exit()
	f.set.spare.Put(s)
}

// slotsPerRun keeps one process's slots together, which its doorbell scans
// faster and which no other process's waiters share cache lines with.
const slotsPerRun = table.RunSlots

func (f *fixed) nextIndex() uint32 {
	for {
		next := f.next.Load()
		index := next
		if next%slotsPerRun == 0 {
			runs := (f.capacity + slotsPerRun - 1) / slotsPerRun
			index = (f.state.runs.Add(1) - 1) % runs * slotsPerRun
		}
		if f.next.CompareAndSwap(next, index+1) {
			return index
		}
	}
}

// claim makes s the owner of a cell. If it fails, it gives back the thread that s
// had reserved. starving is true for a waiter that has asked for a handoff.
func (f *fixed) claim(s *Slot, starving bool) (err error) {
	f.held.Add(1)
	index := s.index()
	if returning := s.cell != nil; !returning || !f.seize(index) {
		if index, err = f.seizeNext(starving); err != nil {
			f.held.Add(-1)
			s.releaseThread()
			return err
		}
	}
	hook.At("slot.claim.seized")
	f.set.cells.Use(index)
	if f.set.slots.Find(index) == nil {
		f.local.Cover(index)
	}
	s.occupy(index, f.set.slots.At(index))
	// Either Close finds s among the local slots, or s finds the set closed.
	if f.set.closed.Load() {
		f.release(s)
		return errs.ErrClosed
	}
	return nil
}

// seizeNext takes the cell that this process has come to, or the next free one.
func (f *fixed) seizeNext(starving bool) (index uint32, err error) {
	if starving {
		if index, ok := f.seizeGrant(); ok {
			return index, nil
		}
	}
	if index = f.nextIndex(); f.seize(index) {
		f.unmark(index)
	} else if index, err = f.search(index); err == nil {
		f.next.Store(index + 1)
	}
	return index, err
}

// search seizes a marked cell. A free cell can move behind one pass, so the set
// is full only when the marks say at one instant that there is none.
func (f *fixed) search(from uint32) (uint32, error) {
	for f.free.Any() {
		index, found := f.free.Next(from)
		if !found {
			continue
		}
		hook.At("slot.claim.found")
		// Unmark before looking. Either this sees the cell free, or whoever frees
		// it marks it again.
		if f.unmark(index) && f.seize(index) {
			return index, nil
		}
		hook.At("slot.claim.passed")
		from = index
	}
	if f.set.closed.Load() {
		return 0, errs.ErrClosed
	}
	return 0, f.errFull
}

func (f *fixed) unmark(index uint32) bool {
	f.set.space.Cover(index) // first: a repair looks no further
	unmarked := f.free.Remove(index)
	hook.At("slot.claim.unmarked")
	return unmarked
}

// seize takes a cell that is free, whose process is gone, or that is set aside for nobody.
func (f *fixed) seize(index uint32) bool {
	c := f.set.cells.Find(index)
	if c == nil {
		return false
	}
	last := c.process()
	if last != 0 && (last == setAside && f.slotWait.grants(index) || f.set.alive(last)) {
		return false
	}
	f.set.space.Cover(index)
	return c.takeOver(last, f.set.self)
}

// release frees the cell once, though its owner and Close may both call it.
func (f *fixed) release(s *Slot) {
	index := s.index()
	if f.set.slots.At(index).CompareAndSwap(s, nil) {
		f.set.cells.At(index).vacate()
		hook.At("slot.free.vacated")
		wasUnmarked := f.free.Add(index)
		if f.slotWait.wanted() {
			f.offer(index)
		}
		if wasUnmarked { // never so for a returning borrower
			f.pruneIfEmpty(index / slotsPerRun)
		}
		f.held.Add(-1)
		s.releaseThread()
	}
}

// pruneIfEmpty spares the run that this process is taking slots from, and will soon use again.
func (f *fixed) pruneIfEmpty(run uint32) {
	if f.emptied != nil && run != f.next.Load()/slotsPerRun && f.free.HasRun(run) {
		f.emptied(run)
	}
}

func (s *Slot) reserveThread() error {
	if s.style == Thread {
		return waitq.ReserveThreads(1)
	}
	return nil
}

func (s *Slot) releaseThread() {
	if s.style == Thread {
		waitq.ReleaseThreads(1)
	}
}

func (f *fixed) close(mine []*Slot) {
	f.releaseAll(mine)
	f.closeBackend()
}

func (f *fixed) releaseAll(mine []*Slot) {
	for _, s := range mine {
		f.release(s)
	}
}

func (f *fixed) closeBackend() {
	if f.ownsBackend {
		_ = f.set.backend.Close() // nothing is lost if closing a ring fails
	}
}
