package pipeline

// A conn's callers wait in a waitq.Queue. Its watcher sleeps on the lane's slot, which the
// leader wakes once for each release. A caller that has a slot of its own stays out of the
// queue, unless it must wait for room.

import (
	"context"
	"errors"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
)

type waiter = waitq.Waiter[call]

// A call is what a waiter is waiting for.
type call struct {
	reply   []byte
	number  uint64 // of its request, once that is admitted
	note    uint32
	blocked bool // it is in conn.blocked

	// The usual call touches nothing from here on.
	link       waitq.Link[waitq.Waiter[call]]
	flight     flight
	request    []byte
	conditions conditions
}

// waiterLines is how many cache lines of a waiter the usual call touches.
const waiterLines = 3

// recycle returns the result of a waiter that is done.
func (p *conn) recycle(w *waiter) (reply []byte, err error) {
	reply = w.Value.reply
	w.Value.reply, w.Value.note = nil, noNote
	return reply, p.Recycle(w)
}

func (p *conn) finish(w *waiter, err error) {
	if w == p.reaper {
		p.reaper = nil
	}
	if w.Value.blocked {
		if p.unblock(w); w == p.proxy {
			p.dismissProxy(err)
		}
	}
	p.Finish(w, err)
}

// awaitOn is Wait for a caller that has a slot of its own.
func (p *conn) awaitOn(ctx context.Context, call park.Call, w *waiter) {
	if w.Value.note == noNote {
		p.Wait(ctx, w)
		return
	}
	for !w.Done() {
		if cause := p.sleepOn(ctx, call, w); !w.Done() {
			p.Lock()
			p.collect()
			p.giveUp(w, cause)
			p.Unlock()
		}
	}
}

func (p *conn) sleepOn(ctx context.Context, call park.Call, w *waiter) error {
	return call.AwaitUncounted(ctx, func() bool { return p.hasNews() || w.Done() })
}

func (p *conn) Sleep(ctx context.Context, w *waiter) error {
	err := p.hold.Call(func(call park.Call) error { return p.sleepOn(ctx, call, w) })
	if err != nil && !errors.Is(err, ctx.Err()) {
		p.shutDown(err) // the slot has failed, and would fail the next watcher too
	}
	return nil
}

func (p *conn) InterruptWatcher() { p.pending.slots.Add(p.host, p.id.Index()) }

// Collect takes every answer before it lets w give up, since an answer outranks a cause.
func (p *conn) Collect(w *waiter, cause error) {
	if cause == nil {
		p.collectUpTo(collectLimit)
		return
	}
	p.collect()
	p.giveUp(w, cause)
}

func (p *conn) giveUp(w *waiter, cause error) {
	switch {
	case cause == nil || w.Done():
	case w == p.reaper:
		p.finish(w, cause)
	case w.Value.blocked:
		p.finish(w, errs.NeverRan(p.countEnd(cause)))
	default:
		p.withdraw(w.Value.number, endingOf(p.countEnd(cause)))
	}
}
