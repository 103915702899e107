package pipeline

import (
	"context"
	"math"
	"time"
)

// All of a conn's requests have one timeout, so they expire in order of arrival: first
// those in the lane, then the blocked. One timer follows the oldest, and is not moved
// when that completes.
//
// Reading the clock would be a tenth of a call. So a crowd of requests goes undated, and the
// timer dates them all within a 64th of the timeout. That can only make them expire later.
type deadlines struct {
	timeout  time.Duration
	origin   time.Time
	lastRead time.Time // which keeps deadlines in step with the system's clock
	timer    *time.Timer
	firesAt  time.Duration // 0 if the timer is not running
	readings int           // of the clock, since the timer last fired
	checked  uint64        // no request below this is still to expire
}

const (
	crowd     = 256 // readings that cost about what the timer's firing does
	slackPart = 64
	undated   = time.Duration(math.MaxInt64)
)

var timedOut = endingOf(ErrTimeout)

// began dates a request that is arriving, and sees that it will expire.
func (p *conn) began() time.Duration {
	if d := &p.deadlines; d.timeout == 0 || d.readings == crowd {
		return undated
	}
	return p.readClock()
}

func (p *conn) readClock() time.Duration {
	d := &p.deadlines
	now := d.now()
	if d.readings++; d.readings == crowd {
		p.fireWithin(now, d.timeout/slackPart)
	} else {
		p.fireWithin(now, d.timeout)
	}
	return now
}

func (d *deadlines) now() time.Duration {
	d.lastRead = time.Now()
	return d.lastRead.Sub(d.origin)
}

// expiryOf returns the deadline for the leader to see.
func (d *deadlines) expiryOf(began time.Duration) int64 {
	return microsOf(d.lastRead.Add(began - d.lastRead.Sub(d.origin)).Add(d.timeout))
}

func (p *conn) fireWithin(now, wait time.Duration) {
	d := &p.deadlines
	wait = max(min(wait, undated-now), 1)
	if p.closed != nil || d.firesAt != 0 && d.firesAt <= now+wait {
		return
	}
	if d.firesAt = now + wait; d.timer == nil {
		d.timer = time.AfterFunc(wait, p.expire)
	} else {
		d.timer.Reset(wait)
	}
}

func (d *deadlines) stop() {
	if d.timer != nil {
		d.timer.Stop()
	}
}

func (p *conn) expire() {
	p.Lock()
	defer p.Unlock()
	if p.collect(); p.closed != nil {
		return
	}
	d := &p.deadlines
	d.firesAt, d.readings = 0, 0
	now := d.now()
	p.dateNewest(now)
	// due counts a timeout, or sets the timer for it.
	due := func(f *flight) bool {
		if left := d.timeout - (now - f.began); left > 0 {
			p.fireWithin(now, left)
			return false
		}
		_ = p.countEnd(context.DeadlineExceeded)
		return true
	}
	for d.checked = max(d.checked, p.retired); d.checked != p.submitted; d.checked++ {
		if f := p.flight(d.checked); f.awaited() && !due(f) {
			return
		}
		p.withdraw(d.checked, timedOut)
	}
	for w := p.blocked.Front(); w != nil && due(&w.Value.flight); w = p.blocked.Front() {
		p.finish(w, timedOut.neverRan)
	}
}

func (p *conn) dateNewest(now time.Duration) {
	for w := p.blocked.Back(); w != nil && w.Value.flight.began == undated; w = w.Value.link.Prev() {
		w.Value.flight.began = now
	}
	expiry := p.deadlines.expiryOf(now)
	for number := p.submitted; number != p.retired && p.flight(number-1).began == undated; number-- {
		p.flight(number - 1).began = now
		p.lane.setDeadline(number-1, earlier(p.lane.deadline(number-1).Load(), expiry))
	}
}
