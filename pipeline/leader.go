package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
	"github.com/wakeup/wakeup/sema"
)

// Serve leads until ctx ends or the set is closed, and returns that error. It gives handle
// one batch at a time, and releases it with what handle returns. All else is as in Lead.
func (p *Pipeline) Serve(ctx context.Context, handle func(Batch) error) error {
	return p.Lead(ctx, func(l *Leader) error {
		for {
			batch, err := l.Take(ctx)
			if err != nil {
				return err
			}
			_ = batch.Release(handle(batch)) // it fails only if handle has released the batch
		}
	})
}

// Lead waits until there is no other leader, runs lead as the only one, and returns its
// error. So any number of standbys can wait here, and one takes over when the leader returns
// or dies. A new leader is where to recover whatever the last was writing.
//
// When lead returns or panics, the requests that it has taken and not released end with
// [ErrLeaderGone]. Their bytes are then reused, so it must first wait for any goroutine that reads
// them.
//
// A standby takes over at once, but Lead returns only when the answers that were waiting for room
// in a Client have left. It gives those up once no Client has made room for a second, and their
// requests end with ErrLeaderGone. If lead returned nil, that second starts only when ctx ends
// or the set is closed, and after giving any up Lead returns that error.
//
// Closing the set ends Take, and waits for lead to return.
func (p *Pipeline) Lead(ctx context.Context, lead func(*Leader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := p.view.Core
	return p.view.Call(ctx, func(call park.Call) (err error) {
		if err := c.awaitLead(ctx, call); err != nil {
			return err
		}
		l := &Leader{core: c, call: call, id: uint64(call.ID()), accounts: make([]account, len(c.lanes))}
		patient := false
		defer func() {
			l.resign()
			err = cmp.Or(err, l.handOver(ctx, patient))
		}()
		l.noteOldestOpen()
		c.state.requested.Cancel()          // the last leader may have died in its sleep
		c.state.leading.Note(observe.NoKey) // it may have led on this slot before
		c.state.leading.Note(l.id)
		l.finishTaken()
		err = lead(l)
		patient = err == nil
		return err
	})
}

func (c *core) awaitLead(ctx context.Context, call park.Call) error {
	defer c.standbys.Remove(call.Index())
	c.host.ScanForDeaths() // this may replace a process whose death nobody has noticed
	for {
		var last uint64
		err := call.AwaitUncounted(ctx, func() bool {
			// Either whoever ends the lead finds the mark, or this finds the lead ended.
			c.standbys.Add(call.Index())
			hook.At("pipeline.standby.marked")
			last = c.state.leader.Load()
			return !c.host.Present(last) && ctx.Err() == nil && !c.host.Closed()
		})
		if err != nil {
			return err
		}
		hook.At("pipeline.lead.vacant")
		if c.state.leader.CompareAndSwap(last, uint64(call.ID())) {
			c.host.SyncRace()
			hook.At("pipeline.lead.seized")
			return nil
		}
	}
}

// A Leader takes batches, until the function that it was given to returns.
type Leader struct {
	core *core
	call park.Call // Take sleeps on it, and in between a sender may
	id   uint64
	// mark is the former of the lanes that it may deliver to: 0, and its id once it has resigned.
	mark uint64

	mu       hook.Mutex // guards the next six, and the setting of ended
	accounts []account  // by lane
	first    int        // the lane to take first; it rotates, so that none is favoured
	spare    []*batch
	open     waitq.List[batch] // taken and not released
	wakes    park.Wakes        // owed by the step under way
	sender   chan struct{}     // closed when the sender has left the slot; nil if there is none

	taking, ended atomic.Bool
	working       sync.WaitGroup // Takes, Releases and the sender
}

var (
	errNotLeading = fmt.Errorf("%w: Lead has returned", ErrClosed)
	errTaking     = fmt.Errorf("%w: another goroutine is in Take", sema.ErrBusy)
)

// Take returns every request that is waiting, from every Client, and sleeps until there is one.
// Earlier batches may still be open. While one Take is under way, another fails with [sema.ErrBusy].
func (l *Leader) Take(ctx context.Context) (Batch, error) {
	if err := l.claimSlot(); err != nil {
		return Batch{}, err
	}
	defer l.yieldSlot()
	for {
		switch {
		case l.ended.Load():
			return Batch{}, errNotLeading
		case l.core.host.Closed():
			return Batch{}, ErrClosed
		case ctx.Err() != nil:
			return Batch{}, ctx.Err()
		}
		if b := l.gather(); b != nil {
			return Batch{b, b.serial.Load()}, nil
		}
		if err := l.awaitWork(ctx); err != nil {
			return Batch{}, err
		}
	}
}

func (l *Leader) awaitWork(ctx context.Context) error {
	requested := &l.core.state.requested
	defer requested.Cancel()
	return l.call.AwaitUncounted(ctx, func() bool {
		// Anew for each look, since a client may have answered the last with a wake that
		// came before the slot was armed.
		requested.Prepare()
		hook.At("pipeline.idle.begun")
		return l.core.waiting() != 0 || l.anyRoomFreed() || l.ended.Load()
	})
}

func (c *core) waiting() (requests int) {
	for i := range c.lanes {
		if ln := &c.lanes[i]; ln.isOpen() {
			requests += int(min(ln.submitted.Load()-ln.taken.Load(), uint64(c.cfg.MaxInFlight)))
		}
	}
	return requests
}

// gather returns nil if no request is waiting.
func (l *Leader) gather() (b *batch) {
	l.step(func() {
		l.deliverOverdue()
		b = l.newBatch()
		b.items.Grow(l.core.waiting()) // once, or a large batch would leave several times its size as garbage
		l.first = (l.first + 1) % len(l.accounts)
		for i := range l.accounts {
			l.takeFrom((l.first+i)%len(l.accounts), b)
		}
		if n := len(b.items.Items); n != 0 {
			l.core.state.sizes.Record(uint64(n))
			l.addOpen(b)
		} else {
			l.recycle(b)
			b = nil
		}
	})
	return b
}

func (l *Leader) takeFrom(index int, b *batch) {
	c := l.core
	ln := &c.lanes[index]
	first, end := ln.taken.Load(), ln.submitted.Load()
	if first == end || !ln.isOpen() {
		return
	}
	if end-first > uint64(c.cfg.MaxInFlight) {
		ln.markBroken(c.host, &l.wakes)
		return
	}
	hook.At("pipeline.take.read")
	// After submitted: if the owner is absent now, so is whoever submitted these.
	wanted := c.host.Present(ln.owner.Load())
	ln.taken.Store(end)
	hook.At("pipeline.take.taken")
	c.host.SyncRace()
	r := part{lane: index, first: first, from: len(b.items.Items)}
	if wanted {
		r.noted = l.readRequests(index, first, end, b)
	}
	if r.to = len(b.items.Items); r.to == r.from {
		l.advance(index)
		return
	}
	b.parts = append(b.parts, r)
	l.accounts[index].open = append(l.accounts[index].open, first)
}

// readRequests adds those that are not withdrawn to b, and reports whether any has a note.
func (l *Leader) readRequests(index int, first, end uint64, b *batch) (noted bool) {
	ln, longest := &l.core.lanes[index], l.core.cfg.MaxRequest
	b.items.Grow(int(end - first))
	items := b.items.Items
	for number := first; number != end; number++ {
		note := ln.note(number).Load()
		request := ln.requests.spans[ln.requests.position(number)]
		if !ln.requests.holds(request) || int(request.length) > longest {
			ln.markBroken(l.core.host, &l.wakes)
			break
		}
		if note != withdrawn {
			// Field by field, into an element that is zero: copying a whole item is slower than the rest of the loop.
			items = items[:len(items)+1]
			it := &items[len(items)-1]
			it.request, it.label, it.note, it.lane = request, labelFor(number), note, uint16(index)
			noted = noted || note != noNote
		}
	}
	b.items.Items = items
	return noted
}

// step runs f under the lock, and then pays its wakes.
func (l *Leader) step(f func()) {
	l.mu.Lock()
	l.core.host.Step(f)
	wakes := l.wakes
	l.wakes = park.Wakes{}
	l.mu.Unlock()
	wakes.Flush()
}

// finishTaken is for a leader that holds no request, or will answer none.
func (l *Leader) finishTaken() {
	var wakes park.Wakes
	l.core.finishTaken(l.id, &wakes)
	wakes.Flush()
}

// stopWork leaves the leader and its slot to the caller alone.
func (l *Leader) stopWork() {
	l.mu.Lock()
	l.ended.Store(true)
	l.mu.Unlock()
	l.wakeSlot()
	l.working.Wait()
}

func (l *Leader) wakeSlot() {
	var wakes park.Wakes
	wakeOwner(l.core.host, l.id, &wakes)
	wakes.Flush()
}
