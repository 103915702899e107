package park

// A wait in parts: Prepare, then Ready for the caller's select, then Finish.
//
// The caller takes a value on the channel for the real thing, so unlike Await
// this cannot shrug off a stray nudge. Whoever delivers therefore tests the
// condition on the waiter's behalf, and leaves the slot armed if it is false.

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/pause"
)

// Pending is a condition that holds while the wait must go on.
type Pending struct {
	Word       *atomic.Uint64
	Mask, Bits uint64
}

func (p *Pending) over() bool { return p.Word.Load()&p.Mask != p.Bits }

// A Ticket is a slot's one prepared wait. Copies go stale together.
type Ticket struct {
	slot   *Slot
	serial uint32
}

// ErrFinished is returned for a ticket that is zero, cancelled or already waited for.
var ErrFinished = errors.New("wakeup: the ticket is already finished")

var alwaysReady = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// CheckUnprepared refuses a slot that has an unfinished Ticket.
func (s *Slot) CheckUnprepared() error {
	if s.prepared {
		return fmt.Errorf("%w: the slot has a ticket that is not finished", ErrBusy)
	}
	return nil
}

// Prepare pins the slot to a wait that lasts while pending holds. It comes
// between Begin and End, after CheckUnprepared.
func (s *Slot) Prepare(pending Pending) Ticket {
	s.Pin()
	s.pending, s.prepared = pending, true
	return Ticket{s, s.serial.Load()}
}

// Begin is Set.Begin on the ticket's slot.
func (t Ticket) Begin() (*Slot, error) {
	if t.slot == nil || t.slot.serial.Load() != t.serial {
		return nil, ErrFinished
	}
	return t.slot, t.slot.enter()
}

// Ready returns a channel that can be received from once the wait is over, or
// can no longer be waited for.
func (t Ticket) Ready() <-chan struct{} {
	s, err := t.Begin()
	if err != nil {
		return alwaysReady
	}
	defer s.End()
	if s.ready == nil {
		s.ready = make(chan struct{}, 1)
	}
	if s.set.seg != nil {
		s.set.startPump()
	}
	s.wanted = true
	s.reselect()
	return s.ready
}

// AwaitPrepared sleeps until the prepared wait is over.
func (s *Slot) AwaitPrepared(ctx context.Context) error {
	s.stopSelecting()
	return s.Await(ctx, s.pending.over)
}

// Finish ends the prepared wait, and unpins the slot.
func (s *Slot) Finish() {
	s.stopSelecting()
	s.pending, s.prepared = Pending{}, false
	s.serial.Add(1)
	s.Unpin()
}

func (s *Slot) stopSelecting() {
	if !s.wanted {
		return
	}
	s.wanted = false
	s.unselect()
	select {
	case <-s.ready:
	default:
	}
}

func (s *Slot) reselect() {
	pause.At("slot.select.entered")
	s.readyMu.Lock()
	defer s.readyMu.Unlock()
	s.selects = true
	s.cell.word.Or(uint64(asGoroutine | selecting))
	s.fireIfOver(s.cell)
}

func (s *Slot) unselect() {
	s.readyMu.Lock()
	defer s.readyMu.Unlock()
	s.selects = false
	s.cell.word.And(^uint64(sleepBits))
}

// deliverToSelect reports false if the word is no longer w.
func (s *Slot) deliverToSelect(c *cell, w word) bool {
	pause.At("slot.deliver.selecting")
	s.readyMu.Lock()
	defer s.readyMu.Unlock()
	// Rearm before testing, so that a waker who comes after the test rings again.
	if !c.swap(w, w&^rung) {
		return false
	}
	if s.selects {
		s.fireIfOver(c)
	} else {
		s.stir() // the word is damaged
	}
	return true
}

// fireIfOver needs readyMu, and the slot armed for select.
func (s *Slot) fireIfOver(c *cell) {
	if !s.pending.over() && !s.set.Closed() {
		return
	}
	c.word.And(^uint64(sleepBits))
	s.set.SyncRace()
	select {
	case s.ready <- struct{}{}:
	default:
	}
}
