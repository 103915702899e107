package pipeline

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// A port is the owner's side of a lane, which all the goroutines of a Client share.
type port struct {
	*core
	lane    *lane
	id      park.ID   // of the slot that owns the lane
	hold    park.Hold // on that slot; the scout's to use, and close's once there is none
	waiters sync.Pool // of *waiter

	mu hook.Mutex // guards the rest; release it with unlock
	// The lane's own copies of these are for others to read, and are not trusted.
	submitted, retired, collected uint64

	free      room     // for requests
	flights   []flight // by position in the lane
	closed    error
	asleep    waiterList // for a reply or to reap, but not on a slot of their own
	blocked   waiterList // for room, oldest first
	scout     *waiter    // see waiter.go
	scoutGone sync.Cond
	reaper    *waiter
	ready     *harvest
	unreaped  int // Submits that are in flight or ready
	refused   int // the length of a request that got ErrFull since the last Reap, or none
	turn      turn
	proxy     *waiter // the blocked request that TrySubmit has left, if turn is queued
	deadlines deadlines

	reaping atomic.Bool
	reaped  *harvest    // belongs to whoever has set reaping
	crowded atomic.Bool // goroutines have been woken since a scout last slept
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

func connect(c *core, handle park.Handle, cfg ClientConfig) (p *port, err error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	p = &port{core: c, flights: make([]flight, positions(c.cfg.MaxInFlight)), ready: new(harvest), reaped: new(harvest), refused: none}
	p.scoutGone.L = &p.mu
	p.deadlines = deadlines{timeout: cfg.Timeout, origin: time.Now()}
	p.hold, err = handle.Hold(park.NoWait, func(call park.Call) error {
		p.id = call.ID()
		if !p.claimLane() {
			if c.host.Sweep(); !p.claimLane() { // this may replace a process whose death nobody has noticed
				return c.whyNoLane()
			}
		}
		call.OnClose(p.evict)
		return nil
	})
	return p, err
}

// claimLane prefers a lane in which no earlier owner's requests take up room.
func (p *port) claimLane() bool {
	for _, onlyEmpty := range []bool{true, false} {
		for i := range p.lanes {
			ln := &p.lanes[i]
			if onlyEmpty && ln.finished.Load() != ln.submitted.Load() {
				continue
			}
			for last := ln.owner.Load(); !p.present(last) && !ln.broken.Load(); last = ln.owner.Load() {
				hook.At("pipeline.connect.found")
				if ln.owner.CompareAndSwap(last, uint64(p.id)) && p.adopt(ln) {
					return true
				}
			}
		}
	}
	return false
}

// adopt carries on where the lane's last owner left off, and withdraws what that had in flight.
func (p *port) adopt(ln *lane) bool {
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
	p.free = ln.requests.roomAfter(p.retired, p.submitted)
	for number := p.retired; number != p.submitted; number++ {
		ln.note(number).Store(withdrawn)
		p.flight(number).waiter = forNobody
	}
	p.promptLeader() // the last owner may be stopped short of that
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

// debts are the wakes that work under the port's lock has made due.
type debts struct {
	slots      park.Wakes
	goroutines *wakeList
	submitted  bool
	freedRoom  bool
}

// unlock does what any change may have made possible, and pays the debts after dropping the lock.
func (p *port) unlock(owed *debts) {
	if !p.blocked.Empty() {
		p.admitBlocked(owed)
	}
	if p.reaper != nil && (len(p.ready.completions.Items) != 0 || p.hasRoomForRefused()) {
		p.finish(p.reaper, nil, owed)
	}
	if p.scout == nil && (!p.blocked.Empty() || !p.asleep.Empty()) {
		p.appointScout(owed)
	}
	p.mu.Unlock()
	p.pay(owed)
}

func (p *port) pay(owed *debts) {
	hook.At("pipeline.client.unlocked")
	if owed.submitted {
		p.announce()
	}
	if owed.freedRoom && p.lane.freeRoom() {
		hook.At("pipeline.room.freed")
		p.wakeDeliverer(p.lane, &owed.slots)
	}
	owed.slots.Flush()
	if owed.goroutines != nil {
		p.crowded.Store(true)
		owed.goroutines.wakeAll()
	}
	p.host.SyncRace()
}

// promptLeader pays whatever wake an owner of the lane may owe the leader.
func (p *port) promptLeader() {
	p.lane.freeRoom()
	var wakes park.Wakes
	p.wakeDeliverer(p.lane, &wakes)
	wakes.Flush()
	p.host.SyncRace()
}

// shut ends everything with cause, and gives the lane up. After it, the port writes
// nothing there.
func (p *port) shut(cause error, owed *debts) {
	if p.closed != nil {
		return
	}
	p.closed = cause
	p.deadlines.stop()
	end := endingOf(cause)
	for number := p.retired; number != p.submitted; number++ {
		p.withdraw(number, end, owed)
	}
	for _, list := range []*waiterList{&p.blocked, &p.asleep} {
		for !list.Empty() {
			p.finish(list.Front(), end.neverRan, owed)
		}
	}
	hook.At("pipeline.close.withdrawn")
	p.lane.owner.CompareAndSwap(uint64(p.id), 0)
	owed.freedRoom = true
}

func (p *port) evict() {
	var owed debts
	p.mu.Lock()
	p.collect(&owed)
	p.shut(ErrClosed, &owed)
	p.unlock(&owed)
}

func (p *port) close() {
	p.evict()
	// Another goroutine may still owe the leader a wake, and once the slot is gone no
	// repair would follow this process's death.
	p.promptLeader()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.scout != nil {
		p.scoutGone.Wait()
	}
	p.hold.Release(func() {})
}
