package pipeline

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A conn is the owner's side of a lane, which all the goroutines of a Client share.
type conn struct {
	*core
	lane *lane
	id   park.ID   // of the slot that owns the lane
	hold park.Hold // on that slot; the watcher's to use, and close's once there is none

	waitq.Queue[call] // its lock guards the rest
	pending           pending
	// The lane's own copies of these are for others to read, and are not trusted.
	submitted, retired, collected uint64
	settled                       uint64 // every request below it is retired, or has had its answer

	free       room     // for requests
	flights    []flight // by position in the lane
	closed     error
	blocked    waitq.List[waiter] // for room, oldest first
	blockedLen int
	reaper     *waiter
	ready      *reapBuffer
	unreaped   int // Submits that are in flight or ready
	refused    int // the length of a request that got ErrFull since the last Reap, or none
	turn       turn
	proxy      *waiter // the blocked request that TrySubmit has left, if turn is queued
	deadlines  deadlines
	loan       loan

	// The watcher reads these without the lock.
	followed   atomic.Uint64 // the oldest term that a request may be pinned to
	anyBlocked atomic.Bool

	reaping atomic.Bool
	reaped  *reapBuffer // belongs to whoever has set reaping
}

// A flight is what this process knows of a request.
type flight struct {
	waiter *waiter       // nil once its answer is collected
	tag    uint64        // if it came from Submit
	began  time.Duration // if there is a timeout
}

// What a flight has in place of a waiter, if it came from Submit or has been withdrawn.
var forReap, forNobody = new(waiter), new(waiter)

func (f *flight) awaited() bool { return f.waiter != nil && f.waiter != forNobody }

func connect(c *core, handle park.Handle, cfg ClientConfig) (p *conn, err error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	p = &conn{core: c, flights: make([]flight, positions(c.cfg.MaxInFlight)), ready: new(reapBuffer), reaped: new(reapBuffer), refused: none}
	p.Init(p, false)
	p.PollWith(c.host.BusyPoll(), p.hasNews)
	p.loan.ended.L = &p.Queue
	p.deadlines = deadlines{timeout: cfg.Timeout, origin: time.Now()}
	p.hold, err = handle.Hold(park.NoWait, func(call park.Call) error {
		p.id = call.ID()
		if !p.claimLane(cfg) {
			if c.host.ScanForDeaths(); !p.claimLane(cfg) { // this may replace a process whose death nobody has noticed
				return c.whyNoLane()
			}
		}
		call.OnClose(p.evict)
		return nil
	})
	return p, err
}

// claimLane prefers a lane in which no earlier owner's requests take up room.
func (p *conn) claimLane(cfg ClientConfig) bool {
	for _, onlyEmpty := range []bool{true, false} {
		for i := range p.lanes {
			ln := &p.lanes[i]
			if onlyEmpty && ln.finished.Load() != ln.submitted.Load() {
				continue
			}
			for last := ln.owner.Load(); !p.host.Present(last) && !ln.broken.Load(); last = ln.owner.Load() {
				hook.At("pipeline.connect.found")
				if ln.owner.CompareAndSwap(last, uint64(p.id)) && p.adopt(ln, cfg) {
					return true
				}
			}
		}
	}
	return false
}

// adopt carries on where the lane's last owner left off, and withdraws what that had in flight.
func (p *conn) adopt(ln *lane, cfg ClientConfig) bool {
	hook.At("pipeline.connect.claimed")
	if ln.notes == nil {
		ln.placeFifos(p.heap, p.cfg)
	}
	p.lane, p.submitted, p.retired, p.collected = ln, ln.submitted.Load(), ln.retired.Load(), ln.collected.Load()
	if p.submitted-p.retired > uint64(p.cfg.MaxInFlight) {
		ln.broken.Store(true)
		ln.owner.Store(0)
		return false
	}
	p.free, p.settled = ln.requests.roomAfter(p.retired, p.submitted), p.retired
	for number := p.retired; number != p.submitted; number++ {
		ln.note(number).Store(withdrawn)
		p.flight(number).waiter = forNobody
	}
	hook.At("pipeline.connect.withdrawn")
	// In this order, or these would speak for the last owner's requests.
	ln.adoptedAt.Store(p.submitted)
	ln.retries.Store(cfg.Retry)
	ln.timeout.Store(int64(cfg.Timeout))
	ln.submitter.Store(uint64(p.id))
	ln.lent.Store(0)
	p.showLoad()
	p.wakeLeader() // the last owner may be stopped short of that
	return true
}

func (c *core) whyNoLane() error {
	err := fmt.Errorf("%w: MaxClients is %d; the goroutines of a process can share one Client", ErrTooManyClients, len(c.lanes))
	for i := range c.lanes {
		if c.lanes[i].broken.Load() {
			return errors.Join(err, errDamaged)
		}
	}
	return err
}

var errDamaged = errs.Broken("a client's part of the pipeline was overwritten")

// pending is the wakes that work under the conn's lock has made due.
type pending struct {
	slots     park.Wakes
	submitted bool
	freedRoom bool
}

// Unlock does what any change may have made possible, and makes the wakes after dropping the lock.
func (p *conn) Unlock() {
	if !p.blocked.Empty() {
		p.admitBlocked()
	}
	if p.reaper != nil && (len(p.ready.completions.Items) != 0 || p.hasRoomForRefused()) {
		p.finish(p.reaper, nil)
	}
	if p.closed == nil {
		p.showLoad()
	}
	due := p.pending
	p.pending = pending{}
	goroutines := p.Release()
	hook.At("pipeline.client.unlocked")
	if due.submitted {
		p.announce(p.lane)
	}
	if due.freedRoom && p.lane.freeRoom() {
		hook.At("pipeline.room.freed")
		p.wakeDeliverer(p.lane, &due.slots)
	}
	if due.freedRoom {
		p.wakeDrainers(&due.slots)
	}
	due.slots.Flush()
	goroutines.Wake()
	p.host.SyncRace()
}

// wakeLeader pays whatever wake an owner of the lane may owe the leader.
func (p *conn) wakeLeader() {
	p.lane.freeRoom()
	p.markIfWaiting(p.lane)
	p.flush(func(wakes *park.Wakes) {
		p.wakeDeliverer(p.lane, wakes)
		p.wakeDrainers(wakes)
	})
	p.host.SyncRace()
}

// shut ends everything with cause, and leaves the lane. After it, the conn writes nothing
// there but the end of a loan.
func (p *conn) shut(cause error) {
	if p.closed != nil {
		return
	}
	p.closed = cause
	p.deadlines.stop()
	end := endingOf(cause)
	for number := p.retired; number != p.submitted; number++ {
		p.withdraw(number, end)
	}
	for !p.blocked.Empty() { // one that is only now arriving is not in the queue
		p.finish(p.blocked.Front(), end.neverRan)
	}
	for p.Front() != nil {
		p.finish(p.Front(), end.neverRan)
	}
	hook.At("pipeline.close.withdrawn")
	p.leaveLane()
}

// leaveLane is put off while replies are lent, since the next owner would free their bytes.
func (p *conn) leaveLane() {
	if p.loan.bytes == 0 {
		p.lane.owner.CompareAndSwap(uint64(p.id), 0)
	}
	p.pending.freedRoom = true
}

func (p *conn) shutDown(cause error) {
	p.Lock()
	p.collect()
	p.shut(cause)
	p.Unlock()
}

// evict waits for lent replies, whose memory may be about to go.
func (p *conn) evict() {
	p.shutDown(ErrClosed)
	p.Lock()
	defer p.Queue.Unlock()
	for p.loan.bytes != 0 {
		p.loan.ended.Wait()
	}
}

func (p *conn) close() {
	p.shutDown(ErrClosed)
	// Another goroutine may still owe the leader a wake, and once the slot is gone no
	// repair would follow this process's death.
	p.wakeLeader()
	p.Lock()
	defer p.Queue.Unlock()
	p.AwaitResignation()
	if p.loan.closeAfter = p.loan.bytes != 0; !p.loan.closeAfter {
		p.hold.Release(func() {})
	}
}
