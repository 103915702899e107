package park

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/observe"
)

// Pending is a condition that holds while a wait must go on. Whoever ends it
// must then add the slot to a Wakes. The zero Pending needs no wait.
type Pending struct {
	Word       *atomic.Uint64
	Mask, Bits uint64
	// Next says that no other wait must end before this one, so that it is worth a busy poll.
	Next    bool
	Purpose observe.Purpose
}

func (p *Pending) over() bool { return p.Word.Load()&p.Mask != p.Bits }

// Wait runs enter, sleeps while what it returns is pending, and runs leave. cause
// is nil, or why the sleep ended early. If enter has nothing pending, Wait
// returns its error.
func (h Handle) Wait(ctx context.Context, enter func(Call) (Pending, error), leave func(c Call, cause error) error) error {
	s, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end()
	if s.prepared {
		return errHasTicket
	}
	pending, err := enter(Call{s})
	if pending.Word == nil {
		return err
	}
	if pending.Next && s.poll.Until(pending.over) {
		return leave(Call{s}, nil)
	}
	return leave(Call{s}, s.await(ctx, pending.Purpose, pending.over))
}

// errHasTicket refuses a second wait, whose enter could overwrite the first's entry.
var errHasTicket = fmt.Errorf("%w: the slot has a ticket that is not finished", ErrBusy)

// A Ticket is a wait in parts. It keeps its slot until it is finished, and then
// all its copies go stale. The zero Ticket is finished.
type Ticket struct {
	slot    *Slot
	serial  uint32
	failure error // why there is no slot
}

// Failed returns a Ticket that is ready, and that only reports err.
func Failed(err error) Ticket { return Ticket{failure: err} }

// Prepare is the first half of Wait. If enter has nothing pending, the Ticket
// is Failed with its error.
func (h Handle) Prepare(ctx context.Context, enter func(Call) (Pending, error)) (Ticket, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return Failed(err), err
	}
	defer s.end()
	if s.prepared {
		return Failed(errHasTicket), errHasTicket
	}
	pending, err := enter(Call{s})
	if pending.Word == nil {
		return Failed(err), err
	}
	s.pending, s.prepared = pending, true
	s.uses++
	return Ticket{slot: s, serial: s.serial.Load()}, nil
}

// Ready returns a channel that yields one value once the wait is over, or can no
// longer be waited for.
func (t Ticket) Ready() <-chan struct{} {
	s, err := t.begin()
	if err != nil {
		return alwaysReady
	}
	defer s.end()
	return s.startSelecting()
}

// Wait is the second half of Handle.Wait, and finishes the ticket.
func (t Ticket) Wait(ctx context.Context, leave func(c Call, cause error) error) error {
	s, err := t.begin()
	if err != nil {
		return err
	}
	defer s.end()
	s.stopSelecting()
	cause := s.await(ctx, s.pending.Purpose, s.pending.over)
	s.finish()
	return leave(Call{s}, cause)
}

// Finish is Wait without the sleep.
func (t Ticket) Finish(leave func(Call) error) error {
	s, err := t.begin()
	if err != nil {
		return err
	}
	defer s.end()
	s.stopSelecting()
	s.finish()
	return leave(Call{s})
}

func (t Ticket) begin() (*Slot, error) {
	if t.slot == nil || t.slot.serial.Load() != t.serial {
		return nil, cmp.Or(t.failure, ErrFinished)
	}
	return Handle{t.slot.set, t.slot}.begin(NoWait)
}

func (s *Slot) finish() {
	s.pending, s.prepared = Pending{}, false
	s.serial.Add(1)
	s.uses--
}
