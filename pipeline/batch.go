package pipeline

import (
	"fmt"
	"sort"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A Batch is the requests that one Take returned. One goroutine uses it at a time. Once
// it is released, Release and ReleaseAnswered fail, and its other methods panic.
type Batch struct {
	batch  *batch
	serial uint64
}

// A batch knows its requests only as runs, and reads each where it lies. No client sees
// an answer before the release.
type batch struct {
	leader *Leader
	core   *core
	serial atomic.Uint64 // rises at each release, and so tells a Batch from earlier ones
	len    int
	bytes  int // of its requests, if there is a cap
	runs   table.Buffer[run]
	recent atomic.Pointer[run] // the last that was looked up; never nil once the batch is taken
	placer placer

	placing        bool // it is Serve's, and nothing of it has been released
	capped         bool // a cap has left requests waiting
	partlyReleased bool
	began          observe.Sample
	lastFailure    error // that Fail was given

	answers  table.Buffer[answer] // up to the last that is staged
	replies  table.Buffer[byte]
	failures table.Buffer[error] // in ordinary memory

	link waitq.Link[batch] // among the leader's open ones
}

// A run is requests that follow each other in one lane, and in one batch.
type run struct {
	account   *account
	requests  fifo   // its lane's, kept nearer
	longest   int    // Config.MaxRequest, likewise
	first     uint64 // its number in the lane
	from, len int    // in the batch
	index     uint64 // in account.open
	ordinal   int    // in batch.runs
	placed    int    // leading replies that are in the lane already
	mayPlace  bool
	noted     bool // some caller sleeps on its own slot
}

func (l *Leader) newBatch() (b *batch) {
	last := len(l.spare) - 1
	if last < 0 {
		return &batch{leader: l, core: l.core}
	}
	b, l.spare = l.spare[last], l.spare[:last]
	return b
}

// maxSpare bounds what is kept after a time of many open batches.
const maxSpare = 64

func (l *Leader) recycle(b *batch) {
	if len(l.spare) < maxSpare {
		b.len, b.bytes, b.capped, b.partlyReleased, b.lastFailure = 0, 0, false, false, nil
		b.runs.Reset()
		b.answers.Truncate()
		b.replies.Truncate()
		b.failures.Reset()
		l.spare = append(l.spare, b)
	}
}

func (b Batch) open() *batch {
	if b.batch == nil || b.batch.serial.Load() != b.serial {
		panic("pipeline: the Batch has been released")
	}
	return b.batch
}

// readable is open for a method that reads a lane.
func (b Batch) readable() *batch {
	open := b.open()
	if open.leader.ended.Load() {
		panic("pipeline: a Batch was read after Lead had returned")
	}
	return open
}

func (r *run) numberOf(i int) uint64 { return r.first + uint64(i-r.from) }

func (r *run) has(i int) bool { return uint(i-r.from) < uint(r.len) }

// runOf takes constant time for a caller that goes through the batch in order.
func (b *batch) runOf(i int) *run {
	r := b.recent.Load()
	if r.has(i) {
		return r
	}
	b.checkIndex(i)
	runs, n := b.runs.Items, r.ordinal+1
	if n == len(runs) || !runs[n].has(i) {
		n = sort.Search(len(runs), func(n int) bool { return runs[n].from > i }) - 1
	}
	b.recent.Store(&runs[n])
	return &runs[n]
}

func (b *batch) checkIndex(i int) {
	if uint(i) >= uint(b.len) {
		panic(fmt.Sprintf("pipeline: a Batch of %d has no request %d", b.len, i))
	}
}

// Len returns the number of requests, which is at least 1.
func (b Batch) Len() int { return b.open().len }

// Request returns request i where it lies, without copying. The bytes are good until
// Release, whatever becomes of their caller. It panics if Lead has returned. A request whose
// Client's shared state has been overwritten may be empty, and its caller gets [ErrBroken].
func (b Batch) Request(i int) []byte {
	open := b.readable()
	r := open.recent.Load()
	if !r.has(i) {
		r = open.runOf(i)
	}
	s := r.requests.spans[r.requests.position(r.numberOf(i))]
	if !r.requests.holds(s) || int(s.length) > r.longest {
		open.leader.markBroken(r.account.lane)
		return nil
	}
	return r.requests.at(s)
}

// Reply copies reply as the answer to request i, in place of any earlier one. A request
// that is given no answer gets an empty reply. Under Serve it is quickest to reply
// to every request in order, since most replies then go straight to their Clients' buffers.
//
// If it fails with [ErrTooLarge], an earlier answer stands. If the request gets no other, its caller has
// that error too, with [ErrOutcomeUnknown]. It fails otherwise only for a request that ReleaseAnswered has released.
func (b Batch) Reply(i int, reply []byte) error {
	open := b.open()
	// This is placer.place, written out for a reply that need not wrap.
	if p := &open.placer; i == p.next && i < p.end && len(reply) <= min(p.longest, p.free.limit-p.free.at) && !open.leader.ended.Load() {
		at := p.free.at
		p.next, p.free.at = i+1, at+len(reply)
		p.answers.put(p.base+uint64(i), at, reply)
		return nil
	}
	return open.reply(i, reply)
}

func (b *batch) reply(i int, reply []byte) error {
	if b.isReleased(i) {
		return errReleasedSoon
	}
	if limit := b.core.cfg.MaxReply; len(reply) > limit {
		if a := b.stage(i); a.verdict == unanswered {
			a.verdict = oversized
		}
		return tooLarge("reply", len(reply), limit)
	}
	if b.places() && (b.placer.place(i, reply) || b.startPlacing(i) && b.placer.place(i, reply)) {
		return nil
	}
	a := b.stage(i)
	*a = b.keepReply(reply)
	return nil
}

// Fail makes err the answer to request i, in place of any earlier one, unless it is nil. In
// a segment, the caller gets it as Config.Errors describes.
func (b Batch) Fail(i int, err error) {
	open := b.open()
	if open.checkIndex(i); err != nil && !open.isReleased(i) {
		a := open.stage(i)
		*a, open.lastFailure = open.keepFailure(err), err
	}
}
