package pipeline

// A leader that leaves may still have answers that wait for room in a lane. Its successor must
// not wait for a client that collects nothing, and a lane can have only one writer. So the
// leader marks those lanes as its own, resigns, and then delivers. Its successor leaves a
// marked lane alone, until the former leader or a repair has finished it and cleared the mark.

import (
	"cmp"
	"context"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// grace is how long a former leader waits for any client to make room. It cannot tell one
// that is between two calls of Reap from one that has no more to make, or is stopped.
const grace = time.Second

func (l *Leader) resign() {
	c := l.core
	l.stopWork()
	for a := range l.overdueAccounts {
		a.lane.former.Store(l.id)
		hook.At("pipeline.handover.marked")
	}
	l.finishTaken()
	c.flush(l.endTerm)
	c.host.SyncRace()
	hook.At("pipeline.resign.finished")
	c.state.leader.CompareAndSwap(l.id, 0)
	hook.At("pipeline.resign.vacated")
	c.flush(c.wakeStandbys)
}

// A backlog counts the answers of the lanes that a former leader still holds. It changes whenever
// a client makes room, though that be too little for the next reply.
type backlog struct {
	overdue     int
	uncollected uint64
}

// handOver follows resign, and its first step wakes any Drain that waited for that. If it is patient,
// the grace begins only when ctx ends or the set is closed, and that is its error if it then gives up any answer.
func (l *Leader) handOver(ctx context.Context, patient bool) (cause error) {
	var (
		last     backlog
		deadline time.Time
		expired  bool
	)
	for left := l.deliverLast(false); left.overdue != 0; left = l.deliverLast(false) {
		if patient && cause == nil {
			cause = l.call.AwaitUncounted(ctx, l.anyRoomFreed)
			continue
		}
		// Only a look after the deadline shows that the clients were idle, and not this process.
		if left != last {
			last, deadline = left, time.Now().Add(grace)
		} else if expired {
			if l.deliverLast(true).overdue == 0 {
				break
			}
			return cause
		}
		expired = l.linger(deadline) != nil
	}
	return nil
}

func (l *Leader) linger(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	return cmp.Or(l.call.AwaitThroughClose(ctx, l.anyRoomFreed), ctx.Err())
}

// deliverLast delivers what fits, and returns what is left. It gives back each lane
// that it is done with, which is all of them if it is to give up.
func (l *Leader) deliverLast(giveUp bool) (left backlog) {
	c := l.core
	l.step(func() {
		for a := range l.overdueAccounts {
			ln := a.lane
			l.deliver(a)
			if left.overdue += a.overdue; a.overdue != 0 && giveUp {
				l.forgetOverdue(a)
			}
			if a.overdue == 0 {
				if !ln.retries.Load() {
					ln.finish(c.host, ln.taken.Load(), &l.wakes)
				}
				c.host.SyncRace()
				ln.former.Store(0)
				hook.At("pipeline.handover.returned")
				wakeOwner(c.host, c.state.leader.Load(), &l.wakes)
				ln.wakePinned(c.host, &l.wakes)
			} else {
				left.uncollected += ln.answered.Load() - ln.collected.Load()
				// A caller on its own slot may wait behind the mark, with no watcher to make room.
				ln.wakeAll(c.host, ln.submitted.Load(), &l.wakes)
			}
		}
	})
	return left
}

// repairHandOver tells a former leader what a dead client could not, or ends what a dead one
// held. The leader must then be woken.
func (c *core) repairHandOver(ln *lane, wakes *park.Wakes) {
	former := ln.former.Load()
	if former == 0 || c.host.Present(former) {
		wakeOwner(c.host, former, wakes)
		return
	}
	hook.At("pipeline.handover.abandoned")
	// Nothing more is taken while the mark stands.
	if taken, retries := ln.taken.Load(), ln.retries.Load(); ln.former.Load() == former {
		if !retries {
			ln.finish(c.host, taken, wakes)
		}
		ln.former.CompareAndSwap(former, 0)
	}
}
