package pipeline

// The way out: whoever holds the conn's lock can collect, for all its callers. Replies are
// copied out as they are found, unless they are lent, so a caller that is slow to run holds up no other.

import (
	"fmt"
	"math"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/waitq"
)

var errOversized = errs.OutcomeUnknown(fmt.Errorf("%w: the leader's reply was longer than MaxReply", ErrTooLarge))

// collectLimit is how many answers a reaper or a watcher collects at a time. It keeps what they
// return, or wake, in cache until it is used, however many are in flight.
const collectLimit = 1024

// hasNews reports whether there is something to collect, or for Unlock to refuse. It needs no lock.
func (p *conn) hasNews() bool {
	return p.lane.hasNews() || p.lostTerm() != unpinned || p.anyBlocked.Load() && p.state.drain.Load() != 0
}

// collect completes every request that has an answer, or that will never have one.
func (p *conn) collect() { p.collectUpTo(math.MaxUint64) }

// collectUpTo is collect, but leaves any answers past the limit as news.
func (p *conn) collectUpTo(limit uint64) {
	ln, lost := p.lane, p.lostTerm() // first, so that the answers cover all that its leader gave
	if p.closed != nil || lost == unpinned && !ln.hasNews() {
		return
	}
	finished := ln.finished.Load() // first, so that the answers cover all below it
	hook.At("pipeline.collect.finished")
	answers := ln.answered.Load() - p.collected
	p.host.SyncRace()
	inFlight := p.submitted - p.retired
	first, before := p.collected, len(p.ready.completions.Items)
	sound := !ln.broken.Load() && finished-p.retired <= inFlight && answers <= inFlight && p.takeAnswers(min(answers, limit))
	if taken := p.ready.completions.Items[before:]; len(taken) != 0 && (!sound || !p.lend(first)) {
		p.ready.keep(taken)
	}
	if !sound {
		ln.broken.Store(true)
		p.shut(errDamaged)
		return
	}
	for p.retired = min(p.settled, finished); p.retired != finished; p.retired++ {
		if f := p.flight(p.retired); f.waiter != nil {
			if answers > limit {
				break // its answer may be among the rest
			}
			p.countFailure(f)
			p.fail(f, leaderGone.of(ln, p.retired))
		}
	}
	if lost != unpinned && answers <= limit {
		p.endPinned(lost)
	}
	p.free, p.settled = ln.requests.roomAfter(p.retired, p.submitted), max(p.settled, p.retired)
	hook.At("pipeline.collect.completed")
	// Only now: a caller on its own slot that finds no news must find its waiter done. And
	// in this order, so that the lane's next owner finds no answer to a retired request.
	ln.collected.Store(p.collected)
	hook.At("pipeline.collect.counted")
	ln.retired.Store(p.retired)
	p.pending.freedRoom = true
}

// takeAnswers reports false if it meets damage. The completions that it adds still point into the lane.
func (p *conn) takeAnswers(n uint64) bool {
	ln := p.lane
	for end := p.collected + n; p.collected != end; {
		position := ln.answers.position(p.collected)
		label, span := ln.labels[position], ln.answers.spans[position]
		number, taken := label.number(p.retired), uint64(1)
		if number >= p.submitted || !ln.answers.holds(span) {
			return false
		}
		switch f := p.flight(number); {
		case label.verdict() >= failed:
			err := p.failure(label, position, ln.answers.at(span))
			if err == nil {
				return false
			}
			p.countFailure(f)
			p.complete(f, nil, err)
		case f.waiter == forReap:
			if taken = p.takeCompletions(number, label, min(end-p.collected, p.submitted-number)); taken == 0 {
				return false
			}
		default:
			waitq.AddressOf(p.flight(number + waitq.FetchDistance).waiter).Fetch(waiterLines)
			p.complete(f, ln.answers.at(span), nil)
		}
		if p.collected += taken; number == p.settled {
			p.settled += taken
		}
	}
	return true
}

// takeCompletions takes the next answers for as long as they are alike, and for one Submit after
// another. It returns how many those are, which is none only if the first has just been damaged.
func (p *conn) takeCompletions(number uint64, next label, most uint64) uint64 {
	answers, labels, flights, collected := p.lane.answers, p.lane.labels, p.flights, p.collected
	mask := uint64(len(flights) - 1)
	done := p.ready.room(int(min(most, collectLimit)))
	for i := range done {
		f, position := &flights[(number+uint64(i))&mask], (collected+uint64(i))&mask
		s := answers.spans[position]
		if labels[position] != next || f.waiter != forReap || !answers.holds(s) {
			done = done[:i]
			break
		}
		c := &done[i]
		c.Tag, c.Reply, c.Err, f.waiter = f.tag, answers.at(s), nil, nil
		next += labelFor(1)
	}
	p.ready.commit(len(done))
	return uint64(len(done))
}

// failure returns an answer's error, or nil if that is damaged.
func (p *conn) failure(label label, position uint64, record []byte) (err error) {
	switch failures := p.lane.failures; {
	case label.verdict() == oversized:
		return errOversized
	case failures != nil:
		err, failures[position] = failures[position], nil
	case len(record) == len(primitive.ErrorRecord{}):
		err = p.known.Decode((*primitive.ErrorRecord)(record))
	}
	return err
}

// complete takes a reply only for a Call. It leaves it to the leader to wake a caller that sleeps on its own slot.
func (p *conn) complete(f *flight, reply []byte, err error) {
	switch w := f.waiter; w {
	case nil, forNobody:
	case forReap:
		p.ready.fail(f.tag, err)
	default:
		w.Value.reply = append(w.Value.reply, reply...)
		p.finish(w, err)
	}
	f.waiter = nil
}

// fail completes a request that has no answer, and so no wake from the leader.
func (p *conn) fail(f *flight, err error) {
	note := f.waiter.Value.note
	p.complete(f, nil, err)
	wakeNoted(p.host, note, &p.pending.slots)
}
