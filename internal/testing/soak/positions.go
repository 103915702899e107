//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// positions is the part of the stage for a queue that is reset, and a watermark.
type positions struct {
	truncated *syncrep.Queue
	watermark *syncrep.Watermark
	issued    *positionsLedger
}

type positionsLedger struct {
	entries, marks atomic.Uint64
	advanced       atomic.Uint64 // the highest entry that anyone has set out to advance to

	failsBegun, failsEnded atomic.Uint64 // calls of Fail and Reset
}

// keptCauses is how many failures may pass a waiter before it can lose its cause.
const keptCauses = 64

func openPositions(seg *shm.Segment, set *sema.Set) positions {
	return positions{
		truncated: must(syncrep.OpenQueue(set, "truncated")),
		watermark: must(syncrep.OpenWatermark(set, "watermark", syncrep.WatermarkConfig{DoneIfAbandoned: true})),
		issued:    must(shm.Value[positionsLedger](seg, "positions")),
	}
}

var errTruncated = &shm.PeerError{Code: 1, Text: "the log was truncated"}

// truncate queues for an entry, fails that wait, and then advances past it.
func (a *actor) truncate(ctx context.Context) {
	queue, entry := a.truncated.With(a.slot), a.issued.entries.Add(1)
	earlier := a.issued.failsEnded.Load()
	ticket, _ := queue.Enqueue(a.patient, syncrep.Position(entry)) // Wait has the error
	linger()
	a.issued.failsBegun.Add(1)
	if rand.N(2) == 0 || !ok(queue.Reset(ctx, 0, errTruncated), timeout) {
		ok(queue.Fail(a.patient, errTruncated))
	}
	a.issued.failsEnded.Add(1)
	advanced := a.issued.advanced.Load()
	for old := advanced; old < entry; old = a.issued.advanced.Load() {
		a.issued.advanced.CompareAndSwap(old, entry)
	}
	ok(queue.Advance(syncrep.Position(entry)))
	if a.selects {
		<-ticket.Ready()
	}
	if err := ticket.Wait(a.patient); ok(err, syncrep.ErrFailed) {
		require(advanced >= entry, "no advance after a failure satisfies an earlier wait")
	} else {
		require(errors.Is(err, errTruncated) || a.issued.failsBegun.Load()-earlier > keptCauses, "a failed wait has its cause")
	}
}

// finishOutOfOrder takes no lock around Begin, so the mark may pass its position first.
func (a *actor) finishOutOfOrder(ctx context.Context) {
	mark, pos := a.watermark.With(a.slot), syncrep.Position(a.issued.marks.Add(1))
	if !ok(mark.Begin(ctx, pos), timeout, syncrep.ErrBelowMark) {
		return
	}
	found := mark.Position()
	linger()
	require(found <= pos && mark.Position() <= max(found, pos-1), "an open position holds the mark")
	ok(mark.Done(pos))
	require(!ok(mark.Wait(ctx, pos), timeout) || mark.Position() >= pos, "a wait ends only at the mark")
}
