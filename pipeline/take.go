package pipeline

// A leader looks only at the lanes that it has listed, so an idle one costs it nothing.
// After a submission, a client that finds its lane unlisted marks it as an arrival. The
// leader lists arrivals, and drops a lane that has missed several batches in a row. So a
// busy client writes nothing that it shares with another.

import (
	"context"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/sema"
)

// maxMissed batches in a row without a request take a lane off the list.
const maxMissed = 16

var errTaking = fmt.Errorf("%w: another goroutine is in Take", sema.ErrBusy)

// Take returns every request that is waiting, from every Client, and sleeps until there is one.
// Earlier batches may still be open. While one Take is under way, another fails with [sema.ErrBusy].
func (l *Leader) Take(ctx context.Context) (Batch, error) {
	if err := l.claimSlot(); err != nil {
		return Batch{}, err
	}
	defer l.yieldSlot()
	for {
		switch {
		case l.ended.Load():
			return Batch{}, errNotLeading
		case l.core.host.Closed():
			return Batch{}, ErrClosed
		case ctx.Err() != nil:
			return Batch{}, ctx.Err()
		}
		if !l.hasWork() {
			if err := l.awaitWork(ctx); err != nil {
				return Batch{}, err
			}
		} else if b := l.gather(); b != nil {
			return Batch{b, b.serial.Load()}, nil
		}
	}
}

func (l *Leader) hasWork() bool {
	for _, a := range l.listed {
		if a.lane.waiting() != 0 {
			return true
		}
	}
	return l.core.arrivals.Any() || l.anyRoomFreed()
}

func (l *Leader) awaitWork(ctx context.Context) error {
	if l.poll.Until(l.hasWork) {
		return nil
	}
	requested := &l.core.state.requested
	defer requested.Cancel()
	return l.call.AwaitUncounted(ctx, func() bool {
		// Anew for each look, since a client may have answered the last with a wake that
		// came before the slot was armed.
		requested.Prepare()
		hook.At("pipeline.idle.begun")
		return l.hasWork() || l.ended.Load()
	})
}

// gather returns nil if no request is waiting.
func (l *Leader) gather() (b *batch) {
	l.step(func() {
		l.deliverOverdue()
		l.core.arrivals.Drain(l.list)
		b = l.newBatch()
		if l.first++; l.first >= len(l.listed) {
			l.first = 0
		}
		stale := l.takeFromEach(l.listed[l.first:], b)
		if l.takeFromEach(l.listed[:l.first], b) || stale {
			l.listed = slices.DeleteFunc(l.listed, (*account).unlistIfIdle)
		}
		if b.len != 0 {
			l.core.state.sizes.Record(uint64(b.len))
			b.recent.Store(&b.runs.Items[0])
			l.addOpen(b)
		} else {
			l.recycle(b)
			b = nil
		}
	})
	return b
}

func (l *Leader) list(index uint32) {
	if a := &l.accounts[index]; !a.listed {
		a.listed, a.missed = true, 0
		l.listed = append(l.listed, a)
		a.lane.listed.Store(true)
	}
}

// listWaiting is for a new leader, since the last one's list and the arrivals that it was
// draining have gone with it.
func (l *Leader) listWaiting() {
	for i := range l.accounts {
		if !l.accounts[i].lane.unlist() {
			l.list(uint32(i))
		}
	}
}

func (a *account) unlistIfIdle() bool {
	if a.missed < maxMissed {
		return false
	}
	if a.lane.unlist() {
		a.listed = false
		return true
	}
	a.lane.listed.Store(true)
	return false
}

// unlist reports whether the leader can now forget the lane.
func (ln *lane) unlist() bool {
	// Either the client sees this, or this sees its request.
	ln.listed.Store(false)
	hook.At("pipeline.list.dropped")
	return ln.submitted.Load() == ln.taken.Load() || ln.broken.Load()
}

// takeFromEach reports whether any lane has missed too many batches.
func (l *Leader) takeFromEach(accounts []*account, b *batch) (stale bool) {
	for _, a := range accounts {
		a.missed++
		l.takeFrom(a, b)
		stale = stale || a.missed >= maxMissed
	}
	return stale
}

func (l *Leader) takeFrom(a *account, b *batch) {
	c, ln := l.core, a.lane
	hook.At("pipeline.take.next")
	first, end := ln.taken.Load(), ln.submitted.Load()
	if first == end || !ln.isOpen() {
		return
	}
	if first > end || end-first > uint64(c.cfg.MaxInFlight) {
		ln.markBroken(c.host, &l.wakes)
		return
	}
	hook.At("pipeline.take.read")
	// After submitted: if the owner is absent now, so is whoever submitted these.
	wanted := c.host.Present(ln.owner.Load())
	ln.taken.Store(end)
	hook.At("pipeline.take.taken")
	c.host.SyncRace()
	before := b.len
	if a.missed = 0; wanted {
		l.addRuns(a, first, end, b)
	}
	if b.len == before {
		l.advance(a)
	}
}

// addRuns adds the requests that are not withdrawn to b.
func (l *Leader) addRuns(a *account, first, end uint64, b *batch) {
	for notes := a.lane.notes; first != end; {
		number, noted := first, false
		for ; number != end; number++ {
			if note := notes[number&uint64(len(notes)-1)].Load(); note == withdrawn {
				break
			} else if note != noNote {
				noted = true
			}
		}
		if number == first {
			first++
			continue
		}
		r := b.runs.Extend()
		r.account, r.first, r.from, r.len, r.noted = a, first, b.len, int(number-first), noted
		r.requests, r.longest, r.ordinal = a.lane.requests, l.core.cfg.MaxRequest, len(b.runs.Items)-1
		r.mayPlace = l.serves && a.open.empty()
		r.index = a.open.push(first)
		b.len, first = b.len+r.len, number
	}
}
