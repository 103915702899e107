//go:build linux

package soak

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
	"github.com/wakeup/wakeup/wake"
)

const visitorRole = "soak visitor"

// Visit runs a process that lives for a few milliseconds. It may be a failure detector, be
// notified or be repairing when it ends.
func (s *Supervisor) Visit() error {
	p, err := launch(visitorRole, s.seg, child.Options{Lifetime: hang})
	if err != nil {
		return err
	}
	if s.visits++; !p.Reap().Success() {
		return fmt.Errorf("a visitor: %v", p.Reap())
	}
	return nil
}

// visit does a few things, of which it finishes some, and leaves with or without Close.
func visit() {
	seg, ctx := must(shm.Inherit(child.File(0))), context.Background()
	var deeds []func()
	if rand.N(4) == 0 { // an exporter, which must not break the group
		set := must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots}))
		must(group.Open(set, "group", group.Config[item]{Run: func([]item) error { return errChosen }}))
	} else {
		st := openStage(seg, wake.Default, false)
		deeds = []func(){
			st.chatter.Signal,
			st.gate.Broadcast,
			func() { ok(st.queue.Advance(syncrep.Position(st.ledger.logEnd.Load()))) },
			func() { must(st.queue.Enqueue(ctx, math.MaxUint64)) },
			func() { must(st.set.Acquire(sema.Auto)) },
			func() { st.pool.TryAcquire(1) },
			func() { _ = rand.N(2) == 0 && st.lock.TryLock() || st.lock.TryRLock() },
			func() { must(must(st.array.Join(ctx)).ID(ctx)) },
			func() { must(st.primary.Connect(ctx, "visitor")) },
			func() { // it never reaps
				client := st.connectClient(false, false)
				for range burst {
					ok(client.TrySubmit(0, request{worker: Workers, serial: rand.Uint64()}.bytes()), pipeline.ErrFull)
				}
			},
			func() {
				go func() { // still going at the end
					for st.queue.Advance(syncrep.Position(st.ledger.logEnd.Load())) == nil {
						st.gate.Broadcast()
					}
				}()
			},
		}
	}
	for _, do := range deeds {
		if rand.N(4) == 0 {
			do()
		}
	}
	if rand.N(2) == 0 {
		ok(seg.Close())
	}
}
