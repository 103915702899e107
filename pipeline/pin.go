package pipeline

// Each leader has a term, and a pinned request carries one. Other leaders pass it over. There
// may be no other, so its client also watches the term, and withdraws it when that is over.

import (
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// HasLeader reports whether the pipeline has a leader that is not known to be dead. That one may
// still be recovering, or be stopped. It costs a few loads.
func (c *Client) HasLeader() bool { return c.conn.term() != noTerm }

// Pin returns a view of c whose requests are for the present leader, and no other: a read that must
// not outlive it, or several that rely on what it has in memory. Once that leader is gone, or if there
// is none, they end at once with [ErrLeaderGone], and are not retried. As ever, the error also matches
// [ErrNeverRan] or [ErrOutcomeUnknown]. Pinning a view again ties it to the leader of that moment.
func (c *Client) Pin() *Client {
	pinned := *c
	pinned.pin = c.conn.term()
	return &pinned
}

// A term numbers a leader, from 1.
type term uint64

const (
	unpinned term = 0
	noTerm   term = math.MaxUint64
	// unseen replaces the pin of a request that a later leader has found still waiting.
	unseen term = noTerm - 1
)

var leaderGone = endingOf(ErrLeaderGone)

// term returns the present leader's, or noTerm.
func (c *core) term() term {
	for {
		number := c.state.terms.Load()
		present := c.host.Present(c.state.inTerm.Load())
		if c.state.terms.Load() != number {
			continue
		}
		if !present || c.host.Closed() {
			return noTerm
		}
		return term(number)
	}
}

func (l *Leader) beginTerm() {
	state := l.core.state
	l.term = term(state.terms.Add(1))
	hook.At("pipeline.term.numbered")
	state.inTerm.Store(l.id)
}

// endTerm follows the marking of the lanes that still have answers to come.
func (l *Leader) endTerm(wakes *park.Wakes) {
	c := l.core
	c.state.inTerm.Store(0)
	hook.At("pipeline.term.ended")
	for i := range c.lanes {
		c.lanes[i].wakePinned(c.host, wakes)
	}
}

func (ln *lane) wakePinned(host park.Host, wakes *park.Wakes) {
	if ln.pinned.Load() {
		ln.wakeAll(host, ln.submitted.Load(), wakes)
	}
}

func (ln *lane) pin(number uint64) *atomic.Uint64 { return &ln.pins[ln.requests.position(number)] }

// isForAnother reports whether a request is pinned, and not to present.
func (ln *lane) isForAnother(number uint64, present term) bool {
	return isOver(term(ln.pin(number).Load()), present)
}

func isOver(pin, present term) bool { return pin != unpinned && (pin != present || pin == noTerm) }

// markUnseen comes before taken passes these requests, so that their callers can tell that no leader had them.
func (l *Leader) markUnseen(ln *lane, first, end uint64) {
	if !ln.pinned.Load() {
		return
	}
	for number := first; number != end; number++ {
		if ln.isForAnother(number, l.term) {
			ln.pin(number).Store(uint64(unseen))
		}
	}
	hook.At("pipeline.pin.marked")
}

// mayHaveRun is for a request that has been withdrawn, or finished.
func (ln *lane) mayHaveRun(number uint64) bool {
	return ln.taken.Load() > number && term(ln.pin(number).Load()) != unseen || ln.broken.Load()
}

// follow has the conn watch a request's leader, and reports false if that is already gone.
func (p *conn) follow(pin term) bool {
	if isOver(pin, p.term()) {
		return false
	}
	// Either the leader's wake finds these, or the next look finds the term over.
	if !p.lane.pinned.Load() {
		p.lane.pinned.Store(true)
	}
	hook.At("pipeline.pin.checked")
	p.followed.CompareAndSwap(uint64(unpinned), uint64(pin))
	return !isOver(pin, p.term())
}

// lostTerm returns the term that the conn follows, if that is over and its leader has no answers still to deliver here.
func (p *conn) lostTerm() term {
	if followed := term(p.followed.Load()); followed != unpinned && followed != p.term() && p.lane.former.Load() == 0 {
		return followed
	}
	return unpinned
}

// endPinned ends the requests of a lost term, and follows the next that any has. All answers must
// have been collected since lostTerm.
func (p *conn) endPinned(lost term) {
	next := noTerm
	ends := func(pin term) bool {
		if pin != unpinned && pin > lost && pin != unseen {
			next = min(next, pin)
			return false
		}
		return pin != unpinned
	}
	for number := p.retired; number != p.submitted; number++ {
		if p.flight(number).awaited() && ends(term(p.lane.pin(number).Load())) {
			p.withdraw(number, leaderGone)
		}
	}
	for w := p.blocked.Front(); w != nil; {
		later := w.Value.link.Next()
		if ends(w.Value.conditions.pin) {
			p.finish(w, leaderGone.neverRan)
		}
		w = later
	}
	if next == noTerm {
		next = unpinned
	}
	p.followed.Store(uint64(next))
}
