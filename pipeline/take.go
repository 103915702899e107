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

var errTaking = fmt.Errorf("%w: another Take or Serve is under way", sema.ErrBusy)

// Take returns every request that is waiting, from every Client, up to the caps of the Config, and sleeps until there
// is one. Earlier batches may still be open. While one Take is under way, another fails with [sema.ErrBusy].
func (l *Leader) Take(ctx context.Context) (Batch, error) { return l.take(ctx, false) }

func (l *Leader) take(ctx context.Context, serves bool) (Batch, error) {
	if err := l.claimSlot(serves); err != nil {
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
		} else if b := l.gather(serves); b != nil {
			return Batch{b, b.serial.Load()}, nil
		}
	}
}

func (l *Leader) hasWork() bool {
	for _, a := range l.listed {
		if a.lane.waiting() != 0 || a.inheritance.due && a.lane.isOpen() {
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
func (l *Leader) gather(serves bool) (b *batch) {
	l.step(func() {
		l.deliverOverdue()
		l.core.arrivals.Drain(l.list)
		b = l.newBatch()
		b.placing = serves
		if l.first++; l.first >= len(l.listed) {
			l.first = 0
		}
		stale := l.takeFromEach(l.listed[l.first:], b)
		if l.takeFromEach(l.listed[:l.first], b) || stale {
			l.listed = slices.DeleteFunc(l.listed, (*account).unlistIfIdle)
		}
		if b.len != 0 {
			b.recent.Store(&b.runs.Items[0])
			if l.addOpen(b); serves {
				l.serving = b
			}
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
		a := &l.accounts[i]
		a.inheritance.due = a.lane.finished.Load() != a.lane.taken.Load()
		if !a.lane.unlist() || a.inheritance.due {
			l.list(uint32(i))
		}
	}
}

func (a *account) unlistIfIdle() bool {
	if a.missed < maxMissed || a.inheritance.due {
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
		if !a.inheritance.due || l.retake(a, b) {
			l.takeFrom(a, b)
		}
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
	// After submitted: if the submitter is absent now, so is whoever submitted these.
	wanted := c.host.Present(ln.submitter.Load())
	if a.missed = 0; wanted {
		if end = l.fit(a, first, end, b); end == first {
			return
		}
	}
	l.markUnseen(ln, first, end)
	ln.setReceipts(first, end, 0)
	ln.taken.Store(end)
	hook.At("pipeline.take.taken")
	c.host.SyncRace()
	before := b.len
	if wanted {
		l.addRuns(a, first, end, b)
	}
	if b.len == before {
		l.advance(a)
	}
}

// passesOver reports whether a request has been withdrawn, is for another leader, or was answered by one.
func (l *Leader) passesOver(a *account, number uint64) bool {
	ln := a.lane
	return ln.note(number).Load() == withdrawn || ln.pinned.Load() && ln.isForAnother(number, l.term) ||
		a.inheritance.due && *ln.receipt(number) != 0
}

// fit returns where the requests from first on must end, if b is to keep within its caps.
func (l *Leader) fit(a *account, first, end uint64, b *batch) uint64 {
	cfg, requests := &l.core.cfg, a.lane.requests
	if cfg.MaxBatchBytes == 0 && b.len+int(end-first) <= cfg.MaxBatch {
		return end
	}
	for number, n := first, b.len; number != end; number++ {
		if l.passesOver(a, number) {
			continue
		}
		bytes := b.bytes + int(requests.spans[requests.position(number)].length)
		if n != 0 && (n == cfg.MaxBatch || cfg.MaxBatchBytes != 0 && bytes > cfg.MaxBatchBytes) {
			b.capped = true
			return number
		}
		n, b.bytes = n+1, bytes
	}
	return end
}

// addRuns adds the requests that it does not pass over to b.
func (l *Leader) addRuns(a *account, first, end uint64, b *batch) {
	unusual := a.inheritance.due || a.lane.pinned.Load()
	for notes := a.lane.notes; first != end; {
		number, noted := first, false
		for ; number != end; number++ {
			if note := notes[number&uint64(len(notes)-1)].Load(); note == withdrawn || unusual && l.passesOver(a, number) {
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
		r.mayPlace = b.placing && a.open.empty()
		r.index = a.open.push(first)
		b.len, first = b.len+r.len, number
	}
}
