//go:build linux

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func posterOf(worker int) int { return (worker + Workers - 1) % Workers }

// drive grants what actors ask for, until ctx ends: it posts to the next
// worker's takers, advances the queue, and is a standby of the primary.
func (st *stage) drive(ctx context.Context, worker int) {
	slot := must(st.set.Acquire(sema.Auto))
	defer func() { ok(slot.Release()) }()
	standby := st.connect(slot, worker)
	defer func() { standby.Close() }()

	l, demand := st.ledger, st.demand[worker].With(slot)
	served := &l.workers[(worker+1)%Workers]
	var batch sema.Batch
	for {
		served.asks.Store(false)
		end := l.logEnd.Load()
		st.postTokens(served, &batch)
		ok(st.queue.Advance(syncrep.Position(end)))
		l.workers[worker].held.Store(end)
		pos := syncrep.Position(end)
		ok(standby.Report(ctx, syncrep.Reply{Write: pos, Flush: pos, Apply: pos}))

		switch rand.N(100) {
		case 0, 1, 2, 3, 4:
			standby.Close()
			standby = st.connect(slot, worker)
			continue
		case 5:
			ok(st.primary.With(slot).Configure(ctx, anyTwo), context.Canceled)
		}
		err := demand.Wait(ctx, func() bool { return served.asks.Load() || l.logEnd.Load() != end })
		if !ok(err, context.Canceled) || ctx.Err() != nil {
			return
		}
	}
}

func (st *stage) connect(slot *sema.Slot, worker int) *syncrep.Standby {
	standby := must(st.primary.With(slot).Connect(context.Background(), fmt.Sprint("s", worker)))
	standby.CaughtUp()
	return standby
}

// postTokens serves every request so far. A taker can have several: each poster that
// dies between a post and its count puts the taker one further ahead.
func (st *stage) postTokens(served *workerLedger, batch *sema.Batch) {
	for i := range served.takers {
		t := &served.takers[i]
		for asked := t.asked.Load(); t.posted.Load() < asked; {
			t.attempted.Add(1)
			ok(batch.PostSlot(st.set, sema.ID(t.slot.Load())), sema.ErrStale)
			t.posted.Add(1)
		}
	}
	batch.Flush()
}
