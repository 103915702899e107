package pipeline

// The way in: a request is admitted to the lane at once, or its caller is blocked until
// whoever makes room admits it. Order of arrival is kept, so a large request is not starved.

import (
	"bytes"
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/waitq"
)

func (p *conn) check(ctx context.Context, request []byte) error {
	err := ctx.Err()
	switch {
	case len(request) > p.cfg.MaxRequest:
		err = tooLarge("request", len(request), p.cfg.MaxRequest)
	case p.host.Closed():
		err = ErrClosed
	case err == nil:
		return nil
	}
	return errs.NeverRan(err)
}

func tooLarge(what string, length, limit int) error {
	return fmt.Errorf("%w: a %s of %d bytes, where the limit is %d", ErrTooLarge, what, length, limit)
}

// call returns the waiter for a Call. A caller with a slot sleeps on it only if it is
// admitted at once, since the leader knows nothing of a blocked request.
func (p *conn) call(ctx context.Context, request, buf []byte, note uint32) *waiter {
	w := p.NewWaiter(ctx, waitq.AddressOfBytes(request))
	w.Value.reply = buf
	p.Lock()
	f := flight{waiter: w, began: p.began()}
	if !p.blocked.Empty() || !p.admit(f, request, note) {
		p.enterLate(w, f, request, true)
		return w
	}
	if w.Value.note = note; note == noNote {
		p.Push(w)
	}
	p.Queue.Unlock()
	p.announce(p.lane)
	return w
}

// submit returns a waiter if the request did not go in at once.
func (p *conn) submit(tag uint64, request []byte, mayWait bool) *waiter {
	p.Lock()
	f := flight{waiter: forReap, tag: tag, began: p.began()}
	if !p.blocked.Empty() || !p.admit(f, request, noNote) {
		w := p.NewWaiter(context.Background(), 0)
		if p.enterLate(w, f, request, mayWait) {
			go p.awaitAdmission(context.Background(), w) //nolint:errcheck // finish makes an error a completion
			return nil
		}
		return w
	}
	if !mayWait {
		p.turn = notRefused
	}
	p.Queue.Unlock()
	p.announce(p.lane)
	return nil
}

// enterLate blocks a request, and then looks for room that nobody has noticed. It drops the lock.
// It reports whether it has left a request that may not wait in the line.
func (p *conn) enterLate(w *waiter, f flight, request []byte, mayWait bool) (byProxy bool) {
	defer func() {
		if !w.Done() {
			p.Push(w)
		}
		p.Unlock()
	}()
	if p.closed != nil {
		p.finish(w, errs.NeverRan(p.closed))
		return false
	}
	p.block(w, f, request)
	p.collect()
	if p.admitBlocked(); !w.Value.blocked {
		if !mayWait && p.turn != queued {
			p.turn = notRefused
		}
		return false
	}
	switch p.lane.spaceWaits.Add(1); {
	case mayWait:
	case p.mayQueue():
		p.turn, p.proxy, w.Value.request = queued, w, bytes.Clone(request)
		return true
	default:
		turn := max(p.turn, refused) // first: its own leaving does not count
		p.finish(w, ErrFull)
		p.turn, p.refused = turn, len(request)
	}
	return false
}

// admit publishes a request, if there is room. The leader must then be told.
func (p *conn) admit(f flight, request []byte, note uint32) bool {
	ln, number := p.lane, p.submitted
	if p.closed != nil || p.isFull() {
		return false
	}
	at, ok := p.free.take(len(request))
	if !ok {
		return false
	}
	setNote(ln.note(number), note)
	if *p.flight(number) = f; f.waiter != forReap {
		f.waiter.Value.number = number
	} else {
		p.unreaped++
	}
	ln.requests.put(number, at, request)
	p.publish(1)
	return true
}

func (p *conn) publish(requests int) {
	p.submitted += uint64(requests)
	p.host.SyncRace()
	hook.At("pipeline.submit.written")
	p.lane.submitted.Store(p.submitted)
	hook.At("pipeline.submit.published")
}

func (p *conn) vacancies() int {
	return p.cfg.MaxInFlight - max(int(p.submitted-p.retired), p.unreaped)
}

func (p *conn) isFull() bool { return p.vacancies() <= 0 }

func (p *conn) flight(number uint64) *flight { return &p.flights[number&uint64(len(p.flights)-1)] }

func (p *conn) awaitAdmission(ctx context.Context, w *waiter) error {
	p.Wait(ctx, w)
	_, err := p.recycle(w)
	return err
}

func (p *conn) admitBlocked() {
	for w := p.blocked.Front(); w != nil && p.admit(w.Value.flight, w.Value.request, noNote); w = p.blocked.Front() {
		p.pending.submitted = true
		if w.Value.flight.waiter == forReap {
			p.finish(w, nil)
		} else {
			p.unblock(w)
		}
	}
}

func (p *conn) block(w *waiter, f flight, request []byte) {
	w.Value.blocked, w.Value.flight, w.Value.request = true, f, request
	p.blocked.PushBack(w, &w.Value.link)
}

func (p *conn) unblock(w *waiter) {
	w.Value.blocked, w.Value.request = false, nil
	p.blocked.Remove(&w.Value.link)
	p.moveLine()
}

// An ending is the two errors that a cause can give a request.
type ending struct{ neverRan, unknown error }

func endingOf(cause error) ending { return ending{errs.NeverRan(cause), errs.OutcomeUnknown(cause)} }

// withdraw ends a request early, if it has not ended.
func (p *conn) withdraw(number uint64, end ending) {
	f := p.flight(number)
	if !f.awaited() {
		return
	}
	hook.At("pipeline.withdraw.begun")
	// The leader moves taken and then reads the notes. Either it sees this one, or
	// this sees the request taken.
	p.lane.note(number).Store(withdrawn)
	hook.At("pipeline.withdraw.noted")
	err := end.neverRan
	if p.lane.taken.Load() > number || p.lane.broken.Load() {
		err = end.unknown
	}
	p.fail(f, err)
	f.waiter = forNobody
	p.pending.freedRoom = true
}
