package pipeline

import (
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/sema"
)

// A Batch is the requests that one Take returned. One goroutine uses it at a time. Once
// it is released, its methods other than Release panic.
type Batch struct {
	batch  *batch
	serial uint64
}

// A batch keeps its answers until the release, so nothing shared changes before that.
type batch struct {
	leader   *Leader
	core     *core
	serial   atomic.Uint64 // rises at each release, and so tells a Batch from earlier ones
	items    table.Buffer[item]
	parts    []part
	replies  table.Buffer[byte]
	failures table.Buffer[error] // in ordinary memory

	link waitq.Link[batch] // among the leader's open ones
}

type item struct {
	request span
	at      int    // of its answer, in replies or in failures
	length  uint32 // of its answer
	label   label
	note    uint32
	lane    uint16
}

func (it *item) answer(v verdict, at, length int) {
	it.label, it.at, it.length = it.label.with(v), at, uint32(length)
}

// A part is the items of one batch that came from one lane.
type part struct {
	lane     int
	first    uint64 // the number at which it began in the lane
	from, to int    // in the batch
	noted    bool   // some caller sleeps on its own slot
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
		b.items.Reset()
		b.replies.Reset()
		b.failures.Reset()
		b.parts = b.parts[:0]
		l.spare = append(l.spare, b)
	}
}

func (b Batch) open() *batch {
	if b.batch == nil || b.batch.serial.Load() != b.serial {
		panic("pipeline: the Batch has been released")
	}
	return b.batch
}

// Len returns the number of requests, which is at least 1.
func (b Batch) Len() int { return len(b.open().items.Items) }

// Request returns request i where it lies, without copying. The bytes are good until
// Release, whatever becomes of their caller. It panics if Lead has returned.
func (b Batch) Request(i int) []byte {
	open := b.open()
	if open.leader.ended.Load() {
		panic("pipeline: a Batch was read after Lead had returned")
	}
	it := &open.items.Items[i]
	return open.core.lanes[it.lane].requests.at(it.request)
}

// Reply copies reply as the answer to request i, in place of any earlier one. A request
// that is given no answer gets an empty reply.
//
// It fails only with [ErrTooLarge], and then an earlier answer stands. If the request gets
// no other, its caller has that error too, with [ErrOutcomeUnknown].
func (b Batch) Reply(i int, reply []byte) error {
	open := b.open()
	it := &open.items.Items[i]
	if limit := open.core.cfg.MaxReply; len(reply) > limit {
		if it.label.verdict() == unanswered {
			it.answer(oversized, 0, 0)
		}
		return tooLarge("reply", len(reply), limit)
	}
	it.answer(replied, len(open.replies.Items), len(reply))
	if replies := &open.replies; len(reply) <= cap(replies.Items)-len(replies.Items) {
		replies.Items = append(replies.Items, reply...) // AppendAll is not inlined
	} else {
		replies.AppendAll(reply)
	}
	return nil
}

// Fail makes err the answer to request i, in place of any earlier one, unless it is nil. In
// a segment, the caller gets it as Config.Errors describes.
func (b Batch) Fail(i int, err error) {
	open := b.open()
	if it := &open.items.Items[i]; err != nil {
		at, length := open.keepFailure(err)
		it.answer(failed, at, length)
	}
}

func (b *batch) keepFailure(err error) (at, length int) {
	c := b.core
	if c.heap != nil {
		b.failures.Append(primitive.LeaderError(err))
		return len(b.failures.Items) - 1, 0
	}
	record := c.known.Encode(err)
	b.replies.AppendAll(record[:])
	return len(b.replies.Items) - len(record), len(record)
}

var errReleased = fmt.Errorf("pipeline: the Batch has been released (%w)", sema.ErrFinished)

// Release gives every caller its answer, and wakes them together. If err is not nil, it is
// the answer to every request: so replies and errors can be given first, and a failed flush
// takes them all back.
//
// Batches may be released in any order, from any goroutine, and a release never waits for a
// Client. It fails with [sema.ErrFinished] the second time, and with [ErrClosed] if Lead
// has returned.
func (b Batch) Release(err error) error {
	open := b.batch
	if open == nil || !open.serial.CompareAndSwap(b.serial, b.serial+1) {
		return errReleased
	}
	if err != nil {
		at, length := open.keepFailure(err)
		for i := range open.items.Items {
			open.items.Items[i].answer(failed, at, length)
		}
	}
	l := open.leader
	if !l.beginWork() {
		return errNotLeading
	}
	defer l.working.Done()
	l.step(func() {
		l.removeOpen(open)
		for _, p := range open.parts {
			l.release(p.lane, run{open.items.Items[p.from:p.to], open.replies.Items, open.failures.Items, p.first, p.noted})
		}
		l.recycle(open)
		l.startSender()
	})
	return nil
}

// beginWork has stopWork wait, or reports that it has begun.
func (l *Leader) beginWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended.Load() {
		return false
	}
	l.working.Add(1)
	return true
}
