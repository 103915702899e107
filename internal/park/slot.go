package park

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/waitq"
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
	id       atomic.Uint64 // an ID; a borrowed Slot's changes from one loan to the next
	wake     chan struct{} // ends a sleep as a goroutine; a stale value is harmless
	set      *Set
	cell     *cell
	calls    atomic.Int32 // calls under way, which Close waits for
	released atomic.Bool
	inKernel atomic.Bool // the owner sleeps as a thread, or on the pipe
	// From here on the fields are the owner's alone, except as noted.
	uses     uint32 // calls, holds and tickets that have not ended
	style    Style
	borrowed bool    // from lend, not Acquire
	pinned   bool    // it stays on its cell, and calls counts its whole loan as one
	prepared bool    // it has a Ticket
	wanted   bool    // Ready has been called for it
	outlasts bool    // it is in AwaitThroughClose, on a set that is closed
	sleeps   uint8   // counts round, for sampling
	waiter   *Waiter // for the owner's waits in a Queue

	watch         waitq.Watch
	stacks        stacks
	wokenRemotely atomic.Bool // its last wake came from another process; a hint, which wakers keep
	poll          waitq.BusyPoll
	pending       Pending       // written only while not selecting
	serial        atomic.Uint32 // tells a Ticket from the slot's earlier ones
	evict         func()        // from Call.OnClose; Close reads it once no call is under way

	mu      sync.Mutex // guards the rest, which wakers use
	selects bool       // between reselect and unselect
	yielded bool       // a value has been sent on ready since Ready last returned it
	ready   chan struct{}

	_ [48]byte // to 256 bytes, a size that the allocator aligns to the cache line
}

func (set *Set) newSlot(style Style) *Slot {
	return &Slot{set: set, style: style, wake: make(chan struct{}, 1), poll: Host{set}.BusyPoll()}
}

// ID names this ownership of the slot.
func (s *Slot) ID() ID { return ID(s.id.Load()) }

func (s *Slot) index() uint32 { return s.ID().Index() }

// occupy makes s the owner's side of a cell that this process has taken.
func (s *Slot) occupy(index uint32, entry *atomic.Pointer[Slot]) {
	s.cell = s.set.cells.At(index)
	s.id.Store(uint64(s.cell.occupy())<<generationShift | uint64(index))
	entry.Store(s)
}

// Release gives up a slot from Acquire.
func (s *Slot) Release() error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.exit()
	if s.borrowed || s.calls.Load() != 1 || s.uses != 0 {
		return fmt.Errorf("%w: the slot has a wait or a membership that has not ended", ErrBusy)
	}
	s.released.Store(true)
	s.set.backing.release(s)
	return nil
}

// enter makes Close wait until exit.
func (s *Slot) enter() error {
	// Either Close sees the call and waits for it, or the call sees the close.
	if !s.pinned {
		s.calls.Add(1)
	}
	if s.set.closed.Load() || s.released.Load() {
		s.exit()
		return errs.ErrClosed
	}
	s.set.syncRace()
	return nil
}

func (s *Slot) exit() {
	if !s.pinned {
		s.uncount()
	}
}

func (s *Slot) uncount() {
	set := s.set
	set.syncRace()
	if s.calls.Add(-1) == 0 && set.closed.Load() {
		waitq.Send(set.exited)
	}
}

func (s *Slot) inCall() bool { return s.calls.Load() > 0 }
