package pipeline

// A released run is delivered once all its answers are in its lane. Nearly always that is at
// once. If they do not fit they are overdue, and the leader asks for room and carries on.

import (
	"math"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
)

// An account is what the leader has of one lane.
type account struct {
	lane   *lane
	listed bool
	missed int // batches, since it last had a request

	inheritance inheritance

	open    deque[uint64]   // where each run begins, from the oldest that is not delivered
	due     deque[delivery] // overdue, in order of release
	overdue int             // answers in due
	noted   int             // deliveries in due that are
	link    waitq.Link[account]
}

// delivered stands in account.open for a run that is, until those before it are too.
const delivered = math.MaxUint64

// staysOpen is the index of a delivery that is not its run's last.
const staysOpen = math.MaxUint64

func (a *account) closeRun(index uint64) {
	if index == staysOpen {
		return
	}
	for *a.open.at(index) = delivered; !a.open.empty() && *a.open.front() == delivered; {
		a.open.pop()
	}
}

// A delivery is what is left to publish of a run, or of part of one.
type delivery struct {
	next, end uint64   // requests' numbers
	answers   []answer // from next on; any that are missing are none
	replies   []byte
	failures  []error
	index     uint64
	noted     bool
}

func (d *delivery) len() int { return int(d.end - d.next) }

// detach copies the answers out of their batch. That is reused, and its other clients'
// answers must not stay in memory for as long as this one takes to collect.
func (d *delivery) detach() {
	from, size := *d, 0
	for _, a := range d.answers {
		size += int(a.length)
	}
	d.answers, d.replies, d.failures = slices.Clone(d.answers), make([]byte, 0, size), nil
	for i := range d.answers {
		switch a := &d.answers[i]; {
		case a.length != 0:
			reply := from.replies[a.at:][:a.length]
			a.at, d.replies = len(d.replies), append(d.replies, reply...)
		case a.verdict == failed:
			a.at, d.failures = len(d.failures), append(d.failures, from.failures[a.at])
		}
	}
}

// release is for the requests of a run that are from from up to end in the batch. If any is placed, that is all of them.
func (l *Leader) release(b *batch, r *run, from, end int, index uint64) {
	a, staged := r.account, b.answers.Items
	d := delivery{
		next: r.numberOf(from), end: r.numberOf(end), index: index, noted: r.noted,
		answers: staged[min(from+r.placed, len(staged)):min(end, len(staged))],
		replies: b.replies.Items, failures: b.failures.Items,
	}
	first := a.due.empty()
	if first && l.publish(a.lane, &d, r.placed) {
		a.closeRun(d.index)
		l.advance(a)
		return
	}
	d.detach()
	a.due.push(d)
	if a.overdue += d.len(); d.noted {
		a.noted++
	}
	if first {
		l.overdue.PushBack(a, &a.link)
		l.anyOverdue.Store(true)
		l.deliver(a)
	} else { // it follows the others, when there is room
		l.wakeCollector(a.lane, &d)
	}
}

// deliver publishes as much of what is overdue as fits.
func (l *Leader) deliver(a *account) {
	ln := a.lane
	// Either the client sees this, or the try that follows sees what it has freed.
	hook.At("pipeline.room.short")
	ln.room.Store(roomWanted)
	hook.At("pipeline.room.wanted")
	for !a.due.empty() {
		d := a.due.front()
		before := d.len()
		done := l.publish(ln, d, 0)
		if a.overdue -= before - d.len(); !done {
			break
		}
		if a.closeRun(d.index); d.noted {
			a.noted--
		}
		a.due.pop()
	}
	l.advance(a)
	if a.due.empty() {
		ln.room.Store(roomEnough)
		l.forgetOverdue(a)
	}
	for due := a.due.all(); a.noted != 0 && len(due) != 0 && !l.wakeCollector(ln, &due[0]); {
		due = due[1:]
	}
}

func (l *Leader) forgetOverdue(a *account) {
	a.due, a.overdue, a.noted = deque[delivery]{}, 0, 0
	l.overdue.Remove(&a.link)
	l.anyOverdue.Store(!l.overdue.Empty())
}

// wakeCollector wakes one caller that sleeps on its own slot for an overdue answer, since
// there may be no watcher to make room. If that one withdraws, it asks for another try.
func (l *Leader) wakeCollector(ln *lane, d *delivery) (found bool) {
	for number := d.next; d.noted && number != d.end; number++ {
		if note := ln.note(number).Load(); note != noNote && note != withdrawn {
			wakeNoted(l.core.host, note, &l.wakes)
			return true
		}
	}
	return false
}

// publish reports whether d is delivered. Its first few answers may have been placed.
func (l *Leader) publish(ln *lane, d *delivery, placed int) bool {
	c, first := l.core, d.next
	answered := ln.answered.Load() + uint64(placed)
	if d.next += uint64(placed); d.next != d.end {
		free, sound := ln.roomForAnswers(answered, d.len())
		if !sound {
			ln.markBroken(c.host, &l.wakes)
			return true
		}
		answered = c.copyAnswers(ln, d, answered, free)
	}
	// Before any caller can have its answer: the lane may then change hands, and its notes with it.
	for number := first; d.noted && number != d.next; number++ {
		l.notes.Append(ln.note(number).Load())
	}
	ln.setReceipts(first, d.next, answered)
	c.host.SyncRace()
	hook.At("pipeline.release.written")
	ln.answered.Store(answered)
	hook.At("pipeline.release.answered")
	for _, note := range l.notes.Items {
		wakeNoted(c.host, note, &l.wakes)
	}
	l.notes.Truncate()
	return d.next == d.end
}

// copyAnswers moves as many of d's to the lane as fit, and returns how many that has then had.
// An answer that does not fit and that nobody waits for is dropped.
func (c *core) copyAnswers(ln *lane, d *delivery, answered uint64, free room) uint64 {
	var from, to, length int // replies that were given in order are copied in one piece
	n, count := 0, d.len()
	for ; n < count; n++ {
		var a answer
		if n < len(d.answers) {
			a = d.answers[n]
		}
		number := d.next + uint64(n)
		at, ok := free.take(int(a.length))
		if !ok {
			if ln.note(number).Load() != withdrawn && c.canCollect(ln) {
				break
			}
			continue
		}
		position := ln.answers.position(answered)
		ln.labels[position] = labelFor(number).with(a.verdict)
		ln.answers.setSpan(answered, at, int(a.length))
		answered++
		switch {
		case a.length == 0:
			if a.verdict == failed {
				ln.failures[position] = d.failures[a.at]
			}
		case a.at == from+length && at == to+length:
			length += int(a.length)
		default:
			copy(ln.answers.bytes[to:], d.replies[from:from+length])
			from, to, length = a.at, at, int(a.length)
		}
	}
	copy(ln.answers.bytes[to:], d.replies[from:from+length])
	d.next, d.answers = d.next+uint64(n), d.answers[min(n, len(d.answers)):]
	return answered
}

// canCollect reports whether a lane has a client that may yet make room.
func (c *core) canCollect(ln *lane) bool {
	owner := ln.owner.Load()
	closed := c.host.Closed() && c.host.Owner(park.ID(owner).Index()) == c.host.Self()
	return c.host.Present(owner) && !closed && !ln.broken.Load()
}

// advance gives the client back the room of all that comes before the oldest open run, and wakes its watcher.
func (l *Leader) advance(a *account) {
	ln := a.lane
	if !a.open.empty() {
		ln.finished.Store(*a.open.front())
	} else if a.inheritance.due {
		ln.finished.Store(a.inheritance.next)
	} else {
		ln.finished.Store(ln.taken.Load())
	}
	hook.At("pipeline.release.finished")
	wakeOwner(l.core.host, ln.owner.Load(), &l.wakes)
}

// anyRoomFreed takes the lock.
func (l *Leader) anyRoomFreed() bool {
	if !l.anyOverdue.Load() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.overdueAccounts {
		if a.lane.room.Load() == roomFreed {
			return true
		}
	}
	return false
}

func (l *Leader) deliverOverdue() {
	for a := range l.overdueAccounts {
		if a.lane.room.Load() == roomFreed {
			l.deliver(a)
		}
	}
}

// overdueAccounts lets the one that it yields be forgotten.
func (l *Leader) overdueAccounts(yield func(*account) bool) {
	for a := l.overdue.Front(); a != nil; {
		next := a.link.Next()
		if !yield(a) {
			return
		}
		a = next
	}
}
