//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

var errForfeit = errors.New("this leader was chosen to leave with work undone")

// lead is the pipeline's leader or a standby, until ctx ends. A term ends only after a
// batch, so at rest no change of leader can cover for a lost wake.
func (st *stage) lead(ctx context.Context, worker int) {
	slot := must(st.set.Acquire([]sema.Sleep{sema.Thread, sema.Goroutine}[worker%2]))
	defer func() { ok(slot.Release()) }()
	l, self := st.ledger, uint32(st.seg.Self())
	for ctx.Err() == nil {
		ok(st.pipeline.With(slot).Lead(ctx, func(leader *pipeline.Leader) error {
			if st.seg.Alive(shm.Process(l.leader.Load())) {
				require(!l.inTerm.Load(), "there is one leader at a time")
			} else {
				l.forfeits.Add(1)
			}
			l.workers[worker].inLead.Store(true)
			l.leader.Store(self)
			l.inTerm.Store(true)
			defer l.inTerm.Store(false)
			st.turn.Broadcast()
			return st.serveTerm(ctx, leader)
		}), errForfeit, context.Canceled)
		l.workers[worker].inLead.Store(false)
		// Or it would nearly always lead again, before a standby had woken.
		ok(st.turn.With(slot).Wait(ctx, func() bool { return l.leader.Load() != self }), context.Canceled)
	}
}

// serveTerm keeps a few batches open, and releases them in any order.
func (st *stage) serveTerm(ctx context.Context, leader *pipeline.Leader) error {
	var releases sync.WaitGroup
	defer releases.Wait()
	open := make(chan struct{}, 1+rand.N(3))
	for range 1 + rand.N(30) {
		open <- struct{}{}
		batch, err := leader.Take(ctx)
		if err != nil {
			return err
		}
		requests := st.runRequests(batch)
		if rand.N(200) == 0 {
			st.ledger.forfeits.Add(1)
			return errForfeit
		}
		releases.Go(func() {
			linger()
			st.answer(batch, requests)
			<-open
		})
	}
	return nil
}

func (st *stage) runRequests(batch pipeline.Batch) []request {
	requests := make([]request, batch.Len())
	for i := range requests {
		r := parseRequest(batch.Request(i))
		if requests[i] = r; r.worker == Workers {
			continue
		}
		record := st.ledger.of(r)
		inOrder := st.ledger.workers[r.worker].actors[r.actor].ran.Swap(r.serial) < r.serial
		require(inOrder || r.retries, "each request runs once, in order, unless it is retried")
		require(record.answered.Load() != r.serial, "a request that was answered is not retried")
		record.ran.Store(r.serial)
		require(record.withdrawn.Load() != r.serial, "a withdrawn request never runs")
	}
	return requests
}

func (st *stage) answer(batch pipeline.Batch, requests []request) {
	var failure error
	if rand.N(100) == 0 {
		failure = errChosen
	}
	for i, r := range requests {
		require(parseRequest(batch.Request(i)) == r, "a request is unchanged until its release")
		if ok(batch.Reply(i, r.reply())); r.refused() {
			batch.Fail(i, errRefused)
		}
		if r.worker == Workers || failure != nil {
			continue
		}
		// Its sender may have given up on it, and had a later one released.
		released := &st.ledger.of(r).released
		for last := released.Load(); last < r.serial; last = released.Load() {
			released.CompareAndSwap(last, r.serial)
		}
		if rand.N(8) == 0 {
			ok(batch.ReleaseAnswered())
		}
	}
	ok(batch.Release(failure))
}
