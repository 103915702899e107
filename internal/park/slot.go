package park

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/internal/race"
	"github.com/wakeup/wakeup/shm"
)

// Style is how a slot's owner sleeps. Package sema documents the values.
type Style uint8

// The ways of sleeping.
const (
	Auto Style = iota
	Goroutine
	Thread
)

// A Slot is the owner's side of a cell. One goroutine uses it at a time.
type Slot struct {
	// A wait and its wake touch only this cache line. With thousands of
	// waiters, misses are most of their cost.
	id       atomic.Uint64 // an ID; a lent Slot's changes from one loan to the next
	wake     chan struct{} // ends a sleep as a goroutine; a stale value is harmless
	set      *Set
	cell     *cell
	calls    atomic.Int32 // calls under way, which Close waits for
	onLoan   atomic.Bool
	released atomic.Bool
	inKernel atomic.Bool // the owner sleeps as a thread
	// From here on the fields are the owner's alone, except as noted.
	watched  <-chan struct{} // Done of the context that will interrupt the slot, if any
	style    Style
	lent     bool   // from Begin, not Acquire
	prepared bool   // it has a Ticket
	wanted   bool   // Ready has been called for it
	sleeps   uint8  // counts round, for sampling
	pins     uint16 // tickets and members that outlive a call

	watch   watch
	pending Pending // written only while not selecting

	readyMu sync.Mutex // makes a delivery to ready one step
	ready   chan struct{}
	selects bool          // between reselect and unselect; guarded by readyMu
	serial  atomic.Uint32 // tells a Ticket from the slot's earlier ones
	_       [40]byte      // to 192 bytes, a size that the allocator aligns to the cache line
}

func (set *Set) newSlot(style Style) *Slot {
	return &Slot{set: set, style: style, wake: make(chan struct{}, 1)}
}

// ID names this ownership of the slot.
func (s *Slot) ID() ID { return ID(s.id.Load()) }

// Index returns the slot's place in its set.
func (s *Slot) Index() uint32 { return s.ID().Index() }

// Acquire takes a free slot. A repair must not call it.
func (set *Set) Acquire(style Style) (*Slot, error) {
	s, err := set.acquire(style)
	if set.seg != nil && errors.Is(err, ErrNoSlots) {
		set.seg.Recover() // the caller may replace a process whose death nobody has noticed
		return set.acquire(style)
	}
	return s, err
}

func (set *Set) acquire(style Style) (*Slot, error) {
	if style > Thread {
		return nil, fmt.Errorf("wakeup: unknown way of sleeping %d", style)
	}
	if style == Thread {
		if set.backend == nil {
			return nil, fmt.Errorf("wakeup: sleeping as a thread: %w", errors.ErrUnsupported)
		}
		if err := ReserveThreads(1); err != nil {
			return nil, err
		}
	}
	s := set.newSlot(style)
	if err := s.claim(set.nextIndex()); err != nil {
		return nil, err
	}
	return s, nil
}

// slotsPerRun keeps one process's slots together, which its doorbell scans
// faster and which no other process's waiters share cache lines with.
const slotsPerRun = 64

func (set *Set) nextIndex() uint32 {
	for {
		next := set.next.Load()
		index := next
		if next%slotsPerRun == 0 {
			runs := uint32(set.capacity+slotsPerRun-1) / slotsPerRun
			index = (set.header.runs.Add(1) - 1) % runs * slotsPerRun
		}
		if set.next.CompareAndSwap(next, index+1) {
			return index
		}
	}
}

// claim makes s the owner of the first free cell at or after hint. If it
// fails, it gives back the thread that s had reserved.
func (s *Slot) claim(hint uint32) error {
	set := s.set
	index, err := set.seizeAny(hint)
	if err != nil {
		s.releaseThread()
		return err
	}
	if index != hint && !s.lent {
		set.next.Store(index + 1)
	}
	pause.At("slot.claim.seized")
	s.occupy(index)
	set.held.Add(1)
	// Either Close finds s among the local slots, or s finds the set closed.
	if set.Closed() {
		s.unclaim(s.ID())
		return errs.ErrClosed
	}
	return nil
}

// seizeAny goes round the set. A free cell can move behind one pass, so the set
// is full only if two passes in a row met the same generations.
func (set *Set) seizeAny(hint uint32) (uint32, error) {
	for last := uint64(math.MaxUint64); ; {
		var generations uint64
		for probes := range uint32(set.capacity) {
			if set.Closed() {
				return 0, errs.ErrClosed
			}
			index := (hint + probes) % uint32(set.capacity)
			if set.seize(index) {
				return index, nil
			}
			generations += uint64(set.cells.At(index).load().generation())
			pause.At("slot.claim.passed")
		}
		if generations == last {
			return 0, fmt.Errorf("%w: all %d are taken", ErrNoSlots, set.capacity)
		}
		last = generations
	}
}

// seize takes a cell that is free or whose process is gone.
func (set *Set) seize(index uint32) bool {
	c := set.cells.At(index)
	last := c.owner.Load()
	if last != 0 && set.Alive(shm.Process(last)) {
		return false
	}
	// Raise the extent first: recovery looks no further.
	for extent := set.Extent(); extent <= index; extent = set.Extent() {
		set.header.extent.CompareAndSwap(extent, index+1)
	}
	return c.takeOver(last, set.self)
}

// takeOver passes on a cell that is free or whose process is gone; 0 frees it. It
// ends the generation first, or the dead's ID would seem to have a live owner.
func (c *cell) takeOver(last uint32, next shm.Process) bool {
	// The word is read before the owner, so it cannot be a successor's.
	for w := c.load(); last != 0 && w.generation()&1 != 0 && c.owner.Load() == last; w = c.load() {
		c.swap(w, word(w.generation()+1)<<generationShift)
	}
	return c.owner.CompareAndSwap(last, uint32(next))
}

// occupy starts a new generation of a seized cell, with no tokens.
func (s *Slot) occupy(index uint32) {
	s.cell = s.set.cells.At(index)
	generation := (s.cell.load().generation() + 1) | 1
	s.cell.word.Store(uint64(generation) << generationShift)
	s.id.Store(uint64(MakeID(index, generation)))
	s.set.slots.At(index).Store(s)
}

// Release gives up a slot from Acquire.
func (s *Slot) Release() error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.exit()
	if s.pins != 0 || s.calls.Load() != 1 {
		return fmt.Errorf("%w: the slot has a wait or a membership that has not ended", ErrBusy)
	}
	s.released.Store(true)
	s.stopWatching()
	s.unclaim(s.ID())
	return nil
}

// unclaim frees the cell once, though its owner and Close may both call it.
func (s *Slot) unclaim(id ID) {
	set := s.set
	if set.slots.At(id.Index()).CompareAndSwap(s, nil) {
		set.cells.At(id.Index()).free()
		set.held.Add(-1)
		s.releaseThread()
	}
}

func (c *cell) free() {
	c.word.Store(uint64((c.load().generation()|1)+1) << generationShift)
	pause.At("slot.free.stale")
	c.owner.Store(0)
}

func (s *Slot) releaseThread() {
	if s.style == Thread {
		ReleaseThreads(1)
	}
}

// Begin starts a call of a protocol, on bound or, if that is nil, on a slot
// lent for the purpose. Until End the set's memory stays shared.
func (set *Set) Begin(bound *Slot) (*Slot, error) {
	s := bound
	switch {
	case s == nil:
		var err error
		if s, err = set.lend(); err != nil {
			return nil, err
		}
	case s.set != set:
		return nil, errors.New("wakeup: the slot belongs to another set")
	}
	if err := s.enter(); err != nil {
		return nil, err
	}
	return s, nil
}

// End ends the call that Begin started.
func (s *Slot) End() {
	if s.lent && s.pins == 0 {
		s.set.takeBack(s)
		return
	}
	s.exit()
}

// Pin keeps the slot from being released or taken back until Unpin. Both are
// called between Begin and End.
func (s *Slot) Pin() { s.pins++ }

// Unpin undoes Pin.
func (s *Slot) Unpin() { s.pins-- }

func (s *Slot) enter() error {
	if s.set.capacity == 0 {
		return nil // a growing set is never closed
	}
	// Either Close sees the call and waits for it, or the call sees the close.
	s.calls.Add(1)
	if s.set.Closed() || s.released.Load() {
		s.exit()
		return errs.ErrClosed
	}
	s.set.SyncRace()
	return nil
}

func (s *Slot) exit() {
	set := s.set
	if set.capacity == 0 {
		return
	}
	set.SyncRace()
	if s.calls.Add(-1) == 0 && set.Closed() {
		select {
		case set.idle <- struct{}{}:
		default:
		}
	}
}

// SyncRace shows the race detector that the caller may have published or
// observed something through the segment. Begin and End call it; a protocol
// calls it in calls that hold no slot, and around a user's function.
func (set *Set) SyncRace() {
	if race.Enabled && set.seg != nil {
		race.Release()
		race.Acquire()
	}
	runtime.KeepAlive(set) // and with it the mapping
}
