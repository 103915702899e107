package pipeline

// The way out: whoever holds the conn's lock can collect, for all its callers. Replies are
// copied out as they are found, so a caller that is slow to run takes up no room in the lane.

import (
	"context"
	"fmt"
	"math"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/sema"
)

var (
	errOrphaned  = errs.OutcomeUnknown(ErrLeaderGone)
	errOversized = errs.OutcomeUnknown(fmt.Errorf("%w: the leader's reply was longer than MaxReply", ErrTooLarge))
)

// collectLimit is how many answers a reaper or a watcher collects at a time. It keeps what they
// return, or wake, in cache until it is used, however many are in flight.
const collectLimit = 1024

// collect completes every request that has an answer, or that will never have one.
func (p *conn) collect() { p.collectUpTo(math.MaxUint64) }

// collectUpTo is collect, but leaves any answers past the limit as news.
func (p *conn) collectUpTo(limit uint64) {
	if p.closed != nil || !p.lane.hasNews() {
		return
	}
	ln := p.lane
	finished := ln.finished.Load() // first, so that the answers cover all below it
	hook.At("pipeline.collect.finished")
	answers := ln.answered.Load() - p.collected
	p.host.SyncRace()
	inFlight := p.submitted - p.retired
	if ln.broken.Load() || finished-p.retired > inFlight || answers > inFlight || !p.takeAnswers(min(answers, limit)) {
		ln.broken.Store(true)
		p.shut(errDamaged)
		return
	}
	for ; p.retired != finished; p.retired++ {
		if f := p.flight(p.retired); f.waiter != nil {
			if answers > limit {
				break // its answer may be among the rest
			}
			p.fail(f, errOrphaned)
		}
	}
	p.free = ln.requests.roomAfter(p.retired, p.submitted)
	hook.At("pipeline.collect.completed")
	// Only now: a caller on its own slot that finds no news must find its waiter done. And
	// in this order, so that the lane's next owner finds no answer to a retired request.
	ln.collected.Store(p.collected)
	hook.At("pipeline.collect.counted")
	ln.retired.Store(p.retired)
	p.pending.freedRoom = true
}

// takeAnswers reports false if it meets damage.
func (p *conn) takeAnswers(n uint64) bool {
	ln := p.lane
	for end := p.collected + n; p.collected != end; p.collected++ {
		position := ln.answers.position(p.collected)
		label, span := ln.labels[position], ln.answers.spans[position]
		number := label.number(p.retired)
		if number >= p.submitted || !ln.answers.holds(span) {
			return false
		}
		f, reply := p.flight(number), ln.answers.at(span)
		switch {
		case label.verdict() >= failed:
			err := p.failure(label, position, reply)
			if err == nil {
				return false
			}
			p.complete(f, nil, err)
		case f.waiter == forReap:
			f.waiter = nil
			p.ready.add(f.tag).Reply = p.ready.keep(reply)
		default:
			waitq.AddressOf(p.flight(number + waitq.FetchDistance).waiter).Fetch(waiterLines)
			p.complete(f, reply, nil)
		}
	}
	return true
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
		p.ready.add(f.tag).Err = err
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

// A reapBuffer is what one Reap returns.
type reapBuffer struct {
	completions table.Buffer[Completion]
	replies     []byte // when it grows, earlier completions keep the old array
}

// reset gives up an array of replies that is far larger than the last Reap needed.
func (b *reapBuffer) reset() {
	b.completions.Reset()
	if cap(b.replies) > max(16*len(b.replies), 4<<20) {
		b.replies = nil
	}
	b.replies = b.replies[:0]
}

func (b *reapBuffer) add(tag uint64) *Completion {
	c := b.completions.Extend()
	c.Tag = tag
	return c
}

func (b *reapBuffer) keep(reply []byte) []byte {
	start := len(b.replies)
	b.replies = append(b.replies, reply...)
	return b.replies[start:len(b.replies):len(b.replies)]
}

var errReaping = fmt.Errorf("%w: another goroutine is in Reap", sema.ErrBusy)

func (p *conn) reap(ctx context.Context) (_ []Completion, err error) {
	if p.reaping.Swap(true) {
		return nil, errReaping
	}
	defer p.reaping.Store(false)
	p.reaped.reset()
	for {
		var w *waiter
		p.Lock()
		if len(p.ready.completions.Items) == 0 {
			p.collectUpTo(collectLimit)
		}
		switch {
		case len(p.ready.completions.Items) != 0, p.closed == nil && !p.host.Closed() && p.hasRoomForRefused():
			p.unreaped, p.refused = p.unreaped-len(p.ready.completions.Items), none
			p.ready, p.reaped = p.reaped, p.ready
			p.Unlock()
			return p.reaped.completions.Items, nil
		case p.closed != nil:
			err = p.closed
		case p.host.Closed():
			p.collect()
			p.shut(ErrClosed)
		case p.lane.hasNews(): // those answers held no completion, but the next may
		default:
			if err = ctx.Err(); err == nil {
				w = p.NewWaiter(ctx, 0)
				p.reaper = w
				p.Push(w)
			}
		}
		if p.Unlock(); err != nil {
			return nil, err
		}
		if w != nil {
			p.Wait(ctx, w)
			_, _ = p.recycle(w) // the next pass finds the same cause, unless a completion outranks it
		}
	}
}
