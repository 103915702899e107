//go:build linux

package soak

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

func (st *stage) connectClient(timed, retries bool) *pipeline.Client {
	cfg := pipeline.ClientConfig{Retry: retries}
	if timed {
		cfg.Timeout = 50*time.Microsecond + rand.N(2*time.Millisecond)
	}
	return must(st.pipeline.Connect(cfg))
}

// A sent request is one whose end has yet to be checked.
type sent struct {
	request
	forfeits uint64 // the ledger's, from before it was submitted
	pinned   bool
}

func (a *actor) newRequest(place int) sent {
	return sent{request: request{a.worker, a.index, place, a.ledger.serials.Add(1), a.retries}, forfeits: a.ledger.forfeits.Load()}
}

// heard checks how a request has ended.
func (a *actor) heard(r sent, reply []byte, err error, allowed ...error) {
	l, record := a.ledger, a.ledger.of(r.request)
	switch {
	case err == nil:
		require(record.released.Load() == r.serial, "a success follows a release")
		require(!r.refused() && bytes.Equal(reply, r.reply()), "a reply is its request's")
		record.answered.Store(r.serial)
	case errors.Is(err, errRefused), errors.Is(err, errChosen):
		require(record.ran.Load() == r.serial, "an answered request has run")
		require(r.refused() || !errors.Is(err, errRefused), "an error is its request's")
		record.answered.Store(r.serial)
	case errors.Is(err, pipeline.ErrLeaderGone) && !r.pinned:
		require(!r.retries, "a request that is retried outlives its leader")
		// In this order: a successor counts the forfeit before it takes the dead one's place.
		dead := !a.seg.Alive(shm.Process(l.leader.Load()))
		for w := range l.workers {
			dead = dead || l.workers[w].inLead.Load() && !a.alive(&l.workers[w])
		}
		require(dead || l.forfeits.Load() != r.forfeits, "only a leader that is gone leaves a request unanswered")
	case !ok(err, allowed...) && errors.Is(err, pipeline.ErrNeverRan):
		record.withdrawn.Store(r.serial)
		require(record.ran.Load() != r.serial, "a withdrawn request has not run")
	}
}

// call shares a client with the worker's other callers.
func (a *actor) call(ctx context.Context) {
	client := a.shared[rand.N(4)/3]
	if rand.N(2) == 0 {
		client = client.With(a.slot)
	}
	r := a.newRequest(rand.N(burst))
	if r.pinned = rand.N(8) == 0; r.pinned {
		client = client.Pin()
	}
	reply, err := client.Call(ctx, r.bytes(), nil)
	a.heard(r, reply, err, timeout, pipeline.ErrLeaderGone)
}

// submitAndReap sends a burst on the actor's own client. Now and then it closes that
// with requests in flight, and leaves its lane to be adopted.
func (a *actor) submitAndReap(ctx context.Context) {
	if a.client == nil {
		a.retries = rand.N(2) == 0
		a.client = a.connectClient(rand.N(3) == 0, a.retries)
	}
	inFlight := map[uint64]sent{}
	reap := func(allowed ...error) {
		hear := func(completions []pipeline.Completion) {
			for _, c := range completions {
				r, found := inFlight[c.Tag]
				require(found, "each request completes once")
				delete(inFlight, c.Tag)
				a.heard(r, c.Reply, c.Err, allowed...)
			}
		}
		if !ok(reapSomehow(ctx, a.client, hear), timeout) {
			ok(reapSomehow(a.patient, a.client, hear))
		}
	}
	var together []sent
	for place := range rand.N(burst) {
		together = append(together, a.newRequest(place))
	}
	for _, r := range together[:a.trySubmitAll(together)] {
		inFlight[r.serial] = r
	}
	for place, end := len(together), 1+rand.N(burst); place < end; place++ {
		r := a.newRequest(place)
		err := a.client.TrySubmit(r.serial, r.bytes())
		// Only a reap frees the room of a completion, so Submit may wait only if none is to come.
		for errors.Is(err, pipeline.ErrFull) && (len(inFlight) != 0 || place%2 == 0) {
			reap(pipeline.ErrTimeout)
			err = a.client.TrySubmit(r.serial, r.bytes())
		}
		if errors.Is(err, pipeline.ErrFull) {
			err = a.client.Submit(ctx, r.serial, r.bytes())
		}
		if err == nil {
			inFlight[r.serial] = r
		} else {
			a.heard(r, nil, err, timeout)
		}
	}
	if linger(); rand.N(20) == 0 {
		ok(a.client.Close())
		for len(inFlight) != 0 {
			reap(pipeline.ErrTimeout, pipeline.ErrClosed)
		}
		a.client = nil
	}
	for len(inFlight) != 0 {
		reap(pipeline.ErrTimeout)
	}
}

// trySubmitAll returns how many there was room for.
func (a *actor) trySubmitAll(all []sent) int {
	var requests []pipeline.Request
	for _, r := range all {
		requests = append(requests, pipeline.Request{Tag: r.serial, Data: r.bytes()})
	}
	n, err := a.client.TrySubmitAll(requests)
	for _, r := range all[n:] {
		a.heard(r, nil, err, pipeline.ErrFull)
	}
	return n
}

// reapSomehow gives the leader time to overwrite any replies that it borrows.
func reapSomehow(ctx context.Context, client *pipeline.Client, use func([]pipeline.Completion)) error {
	if rand.N(2) == 0 {
		return client.ReapFunc(ctx, func(completions []pipeline.Completion) { linger(); use(completions) })
	}
	completions, err := client.Reap(ctx)
	use(completions)
	return err
}
