package pipeline

import (
	"fmt"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/sema"
)

var (
	errReleased     = fmt.Errorf("pipeline: the Batch has been released (%w)", sema.ErrFinished)
	errReleasedSoon = fmt.Errorf("pipeline: the request's answer has been released (%w)", sema.ErrFinished)
)

// Release gives every caller its answer, and wakes them together. If err is not nil, it is
// the answer to every request: so replies and errors can be given first, and a failed flush
// takes them all back.
//
// Batches may be released in any order, from any goroutine, and a release never waits for a
// Client. It fails with [sema.ErrFinished] the second time, and with [ErrClosed] if Lead
// has returned.
func (b Batch) Release(err error) error {
	open := b.batch
	if open == nil || open.serial.Load() != b.serial || !open.serial.CompareAndSwap(b.serial, b.serial+1) {
		return errReleased
	}
	if err != nil {
		open.failAll(err) // not as work, since it calls the user's Error method
	}
	failure, began := open.failureOfAll(err), open.began
	hook.At("pipeline.release.claimed")
	l := open.leader
	if !l.beginWork() {
		return errNotLeading
	}
	defer l.working.Done()
	open.placer.stop()
	l.step(func() {
		for i := range open.runs.Items {
			l.releaseRest(open, &open.runs.Items[i])
		}
		l.removeOpen(open)
		l.noteOutcome(open, failure, err != nil)
		if l.serving == open {
			l.serving = nil
			l.released.Broadcast()
		}
		l.recycle(open)
		l.startSender()
	})
	began.End(&l.core.state.nanos) // only now, so that no caller waits for the clock
	return nil
}

// ReleaseAnswered releases the requests that Reply or Fail has answered so far, and leaves the batch open
// for the rest. So reads need not wait for their batch's writes. Those answers are final: Reply to one of them
// fails with [sema.ErrFinished], and Fail and Release pass them by. Their bytes stay good until Release.
//
// It fails as Release does.
func (b Batch) ReleaseAnswered() error {
	open := b.batch
	if open == nil || open.serial.Load() != b.serial {
		return errReleased
	}
	l := open.leader
	if !l.beginWork() {
		return errNotLeading
	}
	defer l.working.Done()
	open.unplaceAll()
	l.step(func() {
		for i := range open.runs.Items {
			l.releaseAnswered(open, &open.runs.Items[i])
		}
		l.startSender()
	})
	return nil
}

func (l *Leader) releaseAnswered(b *batch, r *run) {
	staged := b.answers.Items[:min(r.from+r.len, len(b.answers.Items))]
	for from := r.from; from < len(staged); from++ {
		end := from
		for ; end < len(staged) && staged[end].isReady(); end++ {
			staged[end].released = true
		}
		if end != from {
			l.release(b, r, from, end, staysOpen)
			l.core.state.early.Add(uint64(end - from))
			b.partlyReleased, from = true, end
		}
	}
}

// releaseRest ends with a delivery that closes the run, though that be empty.
func (l *Leader) releaseRest(b *batch, r *run) {
	from, end := r.from, r.from+r.len
	for i := from; b.partlyReleased && i < end; i++ {
		if b.isReleased(i) {
			if i != from {
				l.release(b, r, from, i, staysOpen)
			}
			from = i + 1
		}
	}
	l.release(b, r, from, end, r.index)
}

func (b *batch) isReleased(i int) bool {
	return b.partlyReleased && uint(i) < uint(len(b.answers.Items)) && b.answers.Items[i].released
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
