package pipeline

// A released run is due until all its answers are in its lane. Nearly always that is at
// once. If they do not fit they are overdue, and the leader asks for room and carries on.
// Take delivers them when there is some; between Takes a sender does, on the same slot.

import (
	"context"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// A run is what is left to deliver of a part of a batch that has been released.
type run struct {
	items    []item
	replies  []byte
	failures []error
	first    uint64
	noted    bool
}

// detach copies the run's answers out of its batch. That is reused, and its other clients'
// answers must not stay in memory for as long as this one takes to collect.
func (r *run) detach() {
	from, size := *r, 0
	for _, it := range r.items {
		size += int(it.length)
	}
	r.items, r.replies, r.failures = slices.Clone(r.items), make([]byte, 0, size), nil
	for i := range r.items {
		switch it := &r.items[i]; {
		case it.length != 0:
			reply := from.replies[it.at:][:it.length]
			it.at, r.replies = len(r.replies), append(r.replies, reply...)
		case it.label.verdict() == failed:
			it.at, r.failures = len(r.failures), append(r.failures, from.failures[it.at])
		}
	}
}

// An account is what the leader has of one lane.
type account struct {
	open []uint64 // where each run begins that is not yet delivered, in rising order
	due  []run    // in order of release
}

// closeRun takes constant time if runs are delivered in about the order of their taking.
func (a *account) closeRun(first uint64) {
	const few = 32 // are moved down, so that the array is used again
	at, _ := slices.BinarySearch(a.open, first)
	if len(a.open) > few && at < len(a.open)/2 {
		copy(a.open[1:], a.open[:at])
		a.open = a.open[1:]
	} else {
		a.open = slices.Delete(a.open, at, min(at+1, len(a.open)))
	}
}

func (l *Leader) release(index int, r run) {
	a := &l.accounts[index]
	if a.due = append(a.due, r); len(a.due) == 1 {
		l.deliver(index)
	} else { // it follows the overdue, when there is room
		l.wakeCollector(&l.core.lanes[index], a.due[len(a.due)-1:])
	}
	if len(a.due) != 0 {
		a.due[len(a.due)-1].detach()
	}
}

// deliver publishes as much of what is due as fits.
func (l *Leader) deliver(index int) {
	ln, a := &l.core.lanes[index], &l.accounts[index]
	if l.publish(index); len(a.due) != 0 {
		// Either the client sees this, or the second try sees what it has freed.
		hook.At("pipeline.room.short")
		ln.room.Store(roomWanted)
		hook.At("pipeline.room.wanted")
		l.publish(index)
	}
	if len(a.due) != 0 {
		l.wakeCollector(ln, a.due)
	} else if ln.room.Load() != roomEnough {
		ln.room.Store(roomEnough)
	}
}

// wakeCollector wakes one caller that sleeps on its own slot for an overdue answer, since
// there may be no watcher to make room. If that one withdraws, it asks for another try.
func (l *Leader) wakeCollector(ln *lane, due []run) {
	for _, r := range due {
		for i := 0; r.noted && i < len(r.items); i++ {
			if it := &r.items[i]; it.note != noNote && ln.note(it.label.number(r.first)).Load() != withdrawn {
				wakeNoted(l.core.host, it.note, &l.wakes)
				return
			}
		}
	}
}

func (l *Leader) publish(index int) {
	a := &l.accounts[index]
	delivered := 0
	for ; delivered < len(a.due) && l.publishRun(&l.core.lanes[index], &a.due[delivered]); delivered++ {
		a.closeRun(a.due[delivered].first)
	}
	a.due = slices.Delete(a.due, 0, delivered)
	l.advance(index)
}

// publishRun reports whether the run is delivered. An answer that does not fit and that
// nobody waits for is dropped.
func (l *Leader) publishRun(ln *lane, r *run) bool {
	c := l.core
	collected, answered := ln.collected.Load(), ln.answered.Load()
	items, replies, n := r.items, r.replies, 0
	if answered-collected > uint64(len(ln.labels)-len(items)) { // each request in the lane has a place for its answer
		ln.markBroken(c.host, &l.wakes)
		return true
	}
	var from, to, length int // replies that were given in order are copied in one piece
	for free := ln.answers.roomAfter(collected, answered); n < len(items); n++ {
		it := &items[n]
		at, ok := free.take(int(it.length))
		if !ok {
			if ln.note(it.label.number(r.first)).Load() != withdrawn && c.canCollect(ln) {
				break
			}
			continue
		}
		position := ln.answers.position(answered)
		ln.labels[position] = it.label
		ln.answers.setSpan(answered, at, int(it.length))
		answered++
		switch {
		case it.length == 0:
			if it.label.verdict() == failed {
				ln.failures[position] = r.failures[it.at]
			}
		case it.at == from+length && at == to+length:
			length += int(it.length)
		default:
			copy(ln.answers.bytes[to:], replies[from:from+length])
			from, to, length = it.at, at, int(it.length)
		}
	}
	copy(ln.answers.bytes[to:], replies[from:from+length])
	c.host.SyncRace()
	hook.At("pipeline.release.written")
	ln.answered.Store(answered)
	hook.At("pipeline.release.answered")
	for i := 0; r.noted && i < n; i++ {
		wakeNoted(c.host, items[i].note, &l.wakes)
	}
	r.items = items[n:]
	return len(r.items) == 0
}

// canCollect reports whether a lane has a client that may yet make room.
func (c *core) canCollect(ln *lane) bool {
	owner := ln.owner.Load()
	closed := c.host.Closed() && c.host.Owner(park.ID(owner).Index()) == c.host.Self()
	return c.host.Present(owner) && !closed && !ln.broken.Load()
}

// advance gives the client back the room of all that comes before the oldest open run, and wakes its watcher.
func (l *Leader) advance(index int) {
	ln := &l.core.lanes[index]
	if open := l.accounts[index].open; len(open) != 0 {
		ln.finished.Store(open[0])
	} else {
		ln.finished.Store(ln.taken.Load())
	}
	hook.At("pipeline.release.finished")
	wakeOwner(l.core.host, ln.owner.Load(), &l.wakes)
}

func (l *Leader) roomFreed(ln *lane) bool {
	return ln.room.Load() == roomFreed && ln.former.Load() == l.mark
}

func (l *Leader) anyRoomFreed() bool {
	for i := range l.core.lanes {
		if l.roomFreed(&l.core.lanes[i]) {
			return true
		}
	}
	return false
}

func (l *Leader) deliverOverdue() {
	for i := range l.core.lanes {
		if l.roomFreed(&l.core.lanes[i]) {
			l.deliver(i)
		}
	}
}

func (l *Leader) anyOverdue() bool {
	return slices.ContainsFunc(l.accounts, func(a account) bool { return len(a.due) != 0 })
}

// carry delivers until nothing is overdue, or the slot is wanted.
func (l *Leader) carry() error {
	for {
		overdue := false
		l.step(func() {
			l.deliverOverdue()
			overdue = l.anyOverdue()
		})
		if !overdue || l.slotWanted() {
			return nil
		}
		if err := l.call.Await(context.Background(), func() bool { return l.anyRoomFreed() || l.slotWanted() }); err != nil {
			return err
		}
	}
}

func (l *Leader) slotWanted() bool { return l.taking.Load() || l.ended.Load() }

// startSender needs the lock.
func (l *Leader) startSender() {
	if l.sender != nil || l.slotWanted() || l.core.host.Closed() || !l.anyOverdue() {
		return
	}
	gone := make(chan struct{})
	l.sender = gone
	l.working.Go(func() {
		err := l.carry()
		hook.At("pipeline.sender.leaving")
		l.mu.Lock()
		defer l.mu.Unlock()
		close(gone)
		if l.sender = nil; err == nil {
			l.startSender() // a release may have left more to this one
		}
	})
}

// claimSlot makes the leader's slot the caller's until yieldSlot.
func (l *Leader) claimSlot() error {
	l.mu.Lock()
	sender := l.sender
	var err error
	switch {
	case l.ended.Load():
		err = errNotLeading
	case l.taking.Swap(true):
		err = errTaking
	default:
		l.working.Add(1)
	}
	l.mu.Unlock()
	if err == nil && sender != nil {
		l.wakeSlot()
		<-sender
	}
	return err
}

func (l *Leader) yieldSlot() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taking.Store(false)
	l.startSender()
	l.working.Done()
}
