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
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// Serve is Lead with [Leader.Serve], for a leader that has nothing to recover.
func (p *Pipeline) Serve(ctx context.Context, handle func(Batch) error) error {
	return p.Lead(ctx, func(l *Leader) error { return l.Serve(ctx, handle) })
}

// Serve gives handle one batch at a time, and releases it with what handle returns. It goes on until ctx
// ends or the set is closed, and returns that error, but first finishes the batch in hand. So cancelling ctx
// hands over with no error to any caller, as long as handle does not use ctx itself.
//
// Before handle returns or panics, it must wait for any goroutine that reads or answers its batch.
// Meanwhile, and after a panic, Take and another Serve fail with [sema.ErrBusy].
func (l *Leader) Serve(ctx context.Context, handle func(Batch) error) error {
	if l.serves.Swap(true) {
		return errTaking
	}
	for {
		batch, err := l.take(ctx, true)
		if err != nil {
			l.serves.Store(false)
			return err
		}
		_ = batch.Release(handle(batch)) // it fails only if handle has released the batch
	}
}

// Lead waits until there is no other leader, runs lead as the only one, and returns its
// error. So any number of standbys can wait here, and one takes over when the leader returns
// or dies; see Config.Priority. A new leader is where to recover whatever the last was writing.
//
// When lead returns or panics, the requests that it has taken and not released end with
// [ErrLeaderGone], or with ClientConfig.Retry go to the next leader. Their bytes are then reused, so it
// must first wait for any goroutine that reads them.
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
		c.host.ScanForDeaths() // this may replace a leader, or a caller of Drain, whose death nobody has noticed
		c.endDrain()
		if err := c.awaitLead(ctx, call); err != nil {
			return err
		}
		l := newLeader(c, call)
		patient := false
		defer func() {
			l.resign()
			err = cmp.Or(err, l.handOver(ctx, patient))
		}()
		l.noteOldestOpen()
		c.state.requested.Cancel()          // the last leader may have died in its sleep
		c.state.leading.Note(observe.NoKey) // it may have led on this slot before
		c.state.leading.Note(l.id)
		l.beginTerm()
		l.finishTaken()
		l.listWaiting()
		err = lead(l)
		patient = err == nil
		return err
	})
}

// A Leader takes batches, until the function that it was given to returns.
type Leader struct {
	core *core
	call park.Call // Take sleeps on it, and in between a sender may
	id   uint64
	term term

	// These are Take's.
	listed []*account
	first  int // in listed, to take first; it rotates, so that none is favoured
	poll   waitq.BusyPoll

	mu         hook.Mutex // guards the next eight, and the setting of anyOverdue and ended
	accounts   []account  // by lane
	overdue    waitq.List[account]
	spare      []*batch
	serving    *batch               // Serve's, until it is released
	open       waitq.List[batch]    // taken and not released
	notes      table.Buffer[uint32] // of the answers that are being published
	wakes      park.Wakes           // owed by the step under way
	sender     chan struct{}        // closed when the sender has left the slot; nil if there is none
	anyOverdue atomic.Bool
	released   sync.Cond // of serving

	serves, taking, ended atomic.Bool
	working               sync.WaitGroup // Takes, Releases and the sender
}

func newLeader(c *core, call park.Call) *Leader {
	l := &Leader{core: c, call: call, id: uint64(call.ID()), accounts: make([]account, len(c.lanes)), poll: c.host.BusyPoll()}
	l.released.L = &l.mu
	for i := range l.accounts {
		l.accounts[i].lane = &c.lanes[i]
	}
	return l
}

var errNotLeading = fmt.Errorf("%w: Lead has returned", ErrClosed)

// step runs f under the lock, and then pays its wakes. Any step may be what a Drain waits for.
func (l *Leader) step(f func()) {
	l.mu.Lock()
	l.core.host.Step(f)
	l.core.wakeDrainers(&l.wakes)
	wakes := l.wakes
	l.wakes = park.Wakes{}
	l.mu.Unlock()
	wakes.Flush()
}

// markBroken is for a batch's user, who may have outlived the leader.
func (l *Leader) markBroken(ln *lane) {
	if l.beginWork() {
		defer l.working.Done()
		l.step(func() { ln.markBroken(l.core.host, &l.wakes) })
	}
}

// finishTaken is for a leader that holds no request, or will answer none.
func (l *Leader) finishTaken() {
	l.core.flush(func(wakes *park.Wakes) {
		l.core.finishTaken(l.id, wakes)
		l.core.wakeDrainers(wakes)
	})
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
	l.core.flush(func(wakes *park.Wakes) { wakeOwner(l.core.host, l.id, wakes) })
}
