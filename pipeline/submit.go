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
func (p *conn) call(ctx context.Context, request, buf []byte, note uint32, pin term) *waiter {
	w := p.NewWaiter(ctx, waitq.AddressOfBytes(request))
	w.Value.reply = buf
	cond := conditions{deadlineOf(ctx), pin}
	p.Lock()
	f := flight{waiter: w, began: p.began()}
	if !p.blocked.Empty() || p.admit(f, request, note, cond) != admitted {
		p.enterLate(w, f, request, true, cond)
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
func (p *conn) submit(tag uint64, request []byte, mayWait bool, pin term) *waiter {
	p.Lock()
	f, cond := flight{waiter: forReap, tag: tag, began: p.began()}, conditions{pin: pin}
	if !p.blocked.Empty() || p.admit(f, request, noNote, cond) != admitted {
		w := p.NewWaiter(context.Background(), 0)
		if p.enterLate(w, f, request, mayWait, cond) {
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
func (p *conn) enterLate(w *waiter, f flight, request []byte, mayWait bool, cond conditions) (byProxy bool) {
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
	if cond.pin != unpinned && !p.follow(cond.pin) {
		p.finish(w, leaderGone.neverRan)
		return false
	}
	p.block(w, f, request, cond)
	p.collect()
	if p.admitBlocked(); !w.Value.blocked {
		if !mayWait && p.turn != queued {
			p.turn = notRefused
		}
		return false
	}
	switch p.lane.figures.spaceWaits.Count(); {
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

// An admission is what has become of a try to put a request in the lane.
type admission uint8

const (
	admitted admission = iota
	noRoom
	draining
	termOver
)

// screen refuses a request whether or not there is room for it.
func (p *conn) screen(pin term) admission {
	switch {
	case p.closed != nil:
		return noRoom // shut ends it
	case p.state.drain.Load() != 0:
		return draining
	case pin != unpinned && !p.follow(pin):
		return termOver
	}
	return admitted
}

// admit publishes a request, if it can. The leader must then be told.
func (p *conn) admit(f flight, request []byte, note uint32, cond conditions) admission {
	if refusal := p.screen(cond.pin); refusal != admitted {
		return refusal
	}
	ln, number, free := p.lane, p.submitted, p.free
	at, ok := free.take(len(request))
	if !ok || p.isFull() {
		return noRoom
	}
	setNote(ln.note(number), note)
	p.setConditions(number, 1, f.began, cond)
	ln.requests.put(number, at, request)
	if !p.publish(1) {
		return draining
	}
	if p.free, *p.flight(number) = free, f; f.waiter != forReap {
		f.waiter.Value.number = number
	} else {
		p.unreaped++
	}
	return admitted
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
	for w := p.blocked.Front(); w != nil; w = p.blocked.Front() {
		switch p.admit(w.Value.flight, w.Value.request, noNote, w.Value.conditions) {
		case noRoom:
			return
		case draining:
			p.state.refusals.Add(1)
			p.finish(w, errRefused)
		case termOver:
			p.finish(w, leaderGone.neverRan)
		case admitted:
			p.pending.submitted = true
			if w.Value.flight.waiter == forReap {
				p.finish(w, nil)
			} else {
				p.unblock(w)
			}
		}
	}
}

func (p *conn) block(w *waiter, f flight, request []byte, cond conditions) {
	w.Value.blocked, w.Value.flight, w.Value.request, w.Value.conditions = true, f, request, cond
	p.blocked.PushBack(w, &w.Value.link)
	p.noteBlocked(1)
}

func (p *conn) unblock(w *waiter) {
	w.Value.blocked, w.Value.request = false, nil
	p.blocked.Remove(&w.Value.link)
	p.noteBlocked(-1)
	p.moveLine()
}

func (p *conn) noteBlocked(more int) {
	if p.blockedLen += more; p.anyBlocked.Load() != (p.blockedLen != 0) {
		p.anyBlocked.Store(p.blockedLen != 0)
	}
}

// An ending is the two errors that a cause can give a request.
type ending struct{ neverRan, unknown error }

func endingOf(cause error) ending { return ending{errs.NeverRan(cause), errs.OutcomeUnknown(cause)} }

// of is for a request that has been withdrawn, or finished.
func (e ending) of(ln *lane, number uint64) error {
	if ln.mayHaveRun(number) {
		return e.unknown
	}
	return e.neverRan
}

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
	p.fail(f, end.of(p.lane, number))
	f.waiter = forNobody
	p.pending.freedRoom = true
}
