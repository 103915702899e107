package pipeline

// Each Client has a lane: a fifo of requests to the leader, and one of answers back.
// Requests are numbered, and four counters that only rise divide them:
//
//	         retired         finished             taken           submitted
//	 reusable   |   done with   |   the leader's    |    waiting      |
//	            client          leader              leader            client
//
// Answers come in order of release, each with its request's number, and are counted
// by answered (the leader's) and collected (the client's). They are published before
// finished passes their requests. So a request below finished that has no answer will
// never have one, and ending all that a dead leader held is one store.
//
// Every step is one store by the counter's one writer, so a death leaves nothing half
// done, and neither side locks against the other. A lane is never reset: its next owner
// carries on from the counters, and so cannot touch what a leader still holds.

import (
	"math"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
)

type laneState struct {
	owner         atomic.Uint64 // the park.ID of its Client's slot, or 0
	room          atomic.Uint32
	broken        atomic.Bool
	former        atomic.Uint64 // the park.ID of a former leader that still has answers for it, or 0
	listed        atomic.Bool   // the leader looks at it for each batch
	retries       atomic.Bool   // as in its ClientConfig
	timeout       atomic.Int64  // likewise
	dated, pinned atomic.Bool   // a request has ever had a deadline, or a pin
	_             [table.CacheLine - 48]byte

	figures laneFigures

	submitted submissions
	submitter atomic.Uint64 // the owner, once it has withdrawn what the last one left
	adoptedAt atomic.Uint64 // the number of its first request
	_         [table.CacheLine - 24]byte

	retired, collected atomic.Uint64
	lent               atomic.Uint64 // the extent of the answers' bytes that ReapFunc has, or 0
	_                  [table.CacheLine - 24]byte

	taken     atomic.Uint64 // apart from finished and answered, which a client polls
	attempted atomic.Uint64 // one more than the number of the oldest request that was last retried
	attempts  atomic.Uint32 // how many leaders have had that
	_         [table.CacheLine - 20]byte

	finished, answered atomic.Uint64
}

// What the leader needs of the fifo of answers.
const (
	roomEnough = iota
	roomWanted // it has answers that do not fit
	roomFreed  // and since then the client has collected some, or withdrawn a request
)

// A note goes with each request. Any other value is one more than the index of the slot
// on which its caller sleeps.
const (
	noNote    = 0
	withdrawn = math.MaxUint32
)

// A label goes with each answer: the low bits of its request's number, above a verdict.
type label uint32

type verdict uint8

const (
	unanswered verdict = iota // which counts as an empty reply
	replied
	failed    // in a segment, the bytes are a primitive.ErrorRecord
	oversized // the only reply that it was given was too large

	verdictBits = 2
)

func labelFor(number uint64) label { return label(number) << verdictBits }

func (l label) with(v verdict) label { return l - label(l.verdict()) + label(v) }

func (l label) verdict() verdict { return verdict(l & (1<<verdictBits - 1)) }

// number returns the first request, from oldest on, that l can be for.
func (l label) number(oldest uint64) uint64 {
	return oldest + uint64((l-labelFor(oldest))>>verdictBits)
}

type lane struct {
	*laneState
	index    uint32
	requests fifo
	notes    []atomic.Uint32
	answers  fifo
	labels   []label
	failures []error // in ordinary memory alone

	// These go with each request, and are not touched unless it needs them.
	deadlines []atomic.Int64
	pins      []atomic.Uint64
	receipts  []uint64
}

func (cfg Config) longestAnswer() int { return max(cfg.MaxReply, len(primitive.ErrorRecord{})) }

func (ln *lane) placeFifos(l *table.Layout, cfg Config) {
	n := positions(cfg.MaxInFlight)
	ln.requests.place(l, cfg.MaxInFlight, cfg.MaxRequest, cfg.Buffer)
	ln.notes = table.PlaceSlice[atomic.Uint32](l, n)
	ln.answers.place(l, cfg.MaxInFlight, cfg.longestAnswer(), cfg.Buffer)
	ln.labels = table.PlaceSlice[label](l, n)
	ln.deadlines = table.PlaceSlice[atomic.Int64](l, n)
	ln.pins = table.PlaceSlice[atomic.Uint64](l, n)
	ln.receipts = table.PlaceSlice[uint64](l, n)
	if !l.Shared() {
		ln.failures = table.PlaceSlice[error](l, n)
	}
}

func (ln *lane) note(number uint64) *atomic.Uint32 { return &ln.notes[ln.requests.position(number)] }

// setNote leaves the cache line shared if there is nothing to change.
func setNote(note *atomic.Uint32, to uint32) {
	if note.Load() != to {
		note.Store(to)
	}
}

// hasNews reports whether the client has something to collect.
func (ln *lane) hasNews() bool {
	return ln.answered.Load() != ln.collected.Load() || ln.finished.Load() != ln.retired.Load() || ln.broken.Load()
}

// waiting counts the requests that the leader can take.
func (ln *lane) waiting() uint64 {
	if n := ln.submitted.Load() - ln.taken.Load(); n != 0 && ln.isOpen() {
		return n
	}
	return 0
}

// roomForAnswers returns the room for the bytes of n more. Each request in the lane has a
// place for its answer, so without those the lane is not sound.
func (ln *lane) roomForAnswers(answered uint64, n int) (free room, sound bool) {
	collected := ln.collected.Load() // first: bytes are lent before they count as collected
	switch lent := extent(ln.lent.Load()); {
	case lent == 0:
		free = ln.answers.roomAfter(collected, answered)
	case collected == answered:
		free = ln.answers.roomBeside(lent)
	default:
		free = ln.answers.roomBeside(lent.through(ln.answers.extentOf(collected, answered)))
	}
	return free, answered-collected <= uint64(len(ln.labels)-n)
}

// freeRoom reports whether the leader is to be woken, to try its answers again.
func (ln *lane) freeRoom() bool {
	return ln.room.Load() == roomWanted && ln.room.CompareAndSwap(roomWanted, roomFreed)
}

// wakeAll wakes the lane's watcher, and every caller that sleeps on a slot of its own for a
// request below end. One that is retired meanwhile is woken by whoever retires it.
func (ln *lane) wakeAll(host park.Host, end uint64, wakes *park.Wakes) {
	wakeOwner(host, ln.owner.Load(), wakes)
	if first := ln.retired.Load(); first < end {
		for number := range min(end-first, uint64(len(ln.notes))) {
			wakeNoted(host, ln.note(first+number).Load(), wakes)
		}
	}
}

// finish ends the requests below taken, whether or not they have an answer.
func (ln *lane) finish(host park.Host, taken uint64, wakes *park.Wakes) {
	for finished := ln.finished.Load(); finished < taken; finished = ln.finished.Load() {
		ln.finished.CompareAndSwap(finished, taken)
	}
	hook.At("pipeline.finish.raised")
	ln.wakeAll(host, taken, wakes)
}

// isOpen reports whether the leader may take from the lane.
func (ln *lane) isOpen() bool { return !ln.broken.Load() && ln.former.Load() == 0 }

// markBroken takes the lane out of use for good.
func (ln *lane) markBroken(host park.Host, wakes *park.Wakes) {
	ln.broken.Store(true)
	ln.wakeAll(host, math.MaxUint64, wakes)
}

func wakeOwner(host park.Host, id uint64, wakes *park.Wakes) {
	if id != 0 {
		wakes.Add(host, park.ID(id).Index())
	}
}

func wakeNoted(host park.Host, note uint32, wakes *park.Wakes) {
	if note != noNote && note != withdrawn {
		wakes.Add(host, note-1)
	}
}
