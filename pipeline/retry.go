package pipeline

// A retry is the next leader's work, and not the client's. A request stays in its lane until it is
// finished, so the lane of a Client that retries is just left unfinished when its leader goes. The
// successor inherits the requests from finished to taken, and takes them before any that wait. They
// keep their order and their numbers, and since taken never falls, none can be withdrawn as unseen.
//
// Some may have been answered, and must not be given out again: the answer may have been a refusal.
// So before a leader publishes answers it gives each of their requests a receipt, which is the value
// that answered is about to have. A receipt that answered has not reached is from a leader that died
// in between.

import "github.com/wakeup/wakeup/internal/hook"

// maxAttempts keeps a request that kills its leader from killing every one to come.
const maxAttempts = 10

// An inheritance is how far a leader has got with what earlier ones left unfinished in a lane.
type inheritance struct {
	due, begun, counted bool
	next                uint64
}

func (ln *lane) receipt(number uint64) *uint64 { return &ln.receipts[ln.requests.position(number)] }

// setReceipts is for the requests from first up to end. Zero is none.
func (ln *lane) setReceipts(first, end, receipt uint64) {
	if ln.retries.Load() {
		for number := first; number != end; number++ {
			*ln.receipt(number) = receipt
		}
	}
}

// isAnswered is for a request that has been taken, given a value of answered that was read
// beforehand. Then a leader that is writing the receipt meanwhile cannot mislead it.
//
//go:norace
func (ln *lane) isAnswered(number, answered uint64) bool {
	receipt := ln.receipts[number&uint64(len(ln.receipts)-1)]
	return receipt != 0 && receipt <= answered
}

// retake adds inherited requests to b, and reports whether it has taken the last.
func (l *Leader) retake(a *account, b *batch) bool {
	c, ln, left := l.core, a.lane, &a.inheritance
	if !ln.isOpen() {
		return false
	}
	hook.At("pipeline.retry.begun")
	taken := ln.taken.Load()
	if !left.begun {
		left.next = ln.finished.Load()
	}
	if taken-left.next > uint64(c.cfg.MaxInFlight) {
		ln.markBroken(c.host, &l.wakes)
		return false
	}
	wanted := ln.retries.Load() && c.host.Present(ln.submitter.Load())
	// Only now. An earlier owner's requests must not even be looked at, as a late repair may yet finish them.
	left.next = max(left.next, min(ln.adoptedAt.Load(), taken))
	if !left.begun {
		left.begun = true
		ln.voidUnpublished(left.next, taken)
	}
	end, before := taken, b.len
	if wanted {
		if end = l.fit(a, left.next, taken, b); l.countAttempt(a, end) > maxAttempts {
			end, wanted = taken, false
		}
	}
	if wanted {
		l.addRuns(a, left.next, end, b)
		c.state.retries.Add(uint64(b.len - before))
	}
	a.missed, left.next, left.due = 0, end, end != taken
	if b.len == before {
		l.advance(a)
	}
	if !wanted {
		ln.wakeAll(c.host, taken, &l.wakes) // no answer will wake a caller on its own slot
	}
	return !left.due
}

// voidUnpublished must come before this leader publishes anything in the lane.
func (ln *lane) voidUnpublished(first, end uint64) {
	for number, answered := first, ln.answered.Load(); number != end; number++ {
		if receipt := ln.receipt(number); *receipt > answered {
			*receipt = 0
		}
	}
	hook.At("pipeline.retry.voided")
}

// countAttempt returns how many leaders, this one included, have had the oldest request that is still to
// be answered. It returns 0 unless this leader is about to take that, below end.
func (l *Leader) countAttempt(a *account, end uint64) uint32 {
	ln, oldest := a.lane, a.inheritance.next
	if a.inheritance.counted {
		return 0
	}
	for oldest != end && l.passesOver(a, oldest) {
		oldest++
	}
	if oldest == end {
		return 0
	}
	if a.inheritance.counted = true; ln.attempted.Load() != oldest+1 {
		ln.attempts.Store(1)
		ln.attempted.Store(oldest + 1)
	}
	return ln.attempts.Add(1)
}
