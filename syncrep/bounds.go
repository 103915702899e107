package syncrep

// The inside of a Watermark. Each process keeps its open positions to itself, and
// shares only the bound that the lowest puts on the mark. So there is no table to
// fill, and nothing that a death can leave half changed.
//
// The mark is moved under the lock, by reading the highest position done and then the
// bounds. Done may loosen a bound at any time. Begin may tighten one in two ways:
//   - Under the lock, having seen the mark.
//   - Without it, if the position is then still above all that are done. Either the
//     mover sees the bound, or the highest that it read is below the position.

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

const unbounded = ^Position(0)

// A bound is one process's. That process writes it under its holdings' mutex, and
// once it has gone, the lock's holder does.
type bound struct {
	inverted atomic.Uint64 // of the highest that the mark may reach, so that zero is unbounded
	begun    atomic.Uint64 // the highest position that the process has begun
	owner    atomic.Uint64 // the park.ID of the slot that it keeps, or 0
	standing observe.FirstSeen
	_        [32]byte
}

func (b *bound) load() Position     { return ^Position(b.inverted.Load()) }
func (b *bound) store(pos Position) { b.inverted.Store(uint64(^pos)) }

// below returns the bound that an open position sets.
func below(pos Position) Position { return max(pos, 1) - 1 }

type watermarkState struct {
	highestDone atomic.Uint64
	extent      atomic.Uint32 // no bound at or above it has ever had an owner
}

type watermark struct {
	queues
	WatermarkConfig
	progress *watermarkState
	bounds   []bound
	bound    *bound // this process's
	held     *holdings
}

func newWatermark(cfg WatermarkConfig) *watermark {
	return &watermark{queues: queues{names: []string{"watermark"}, watermark: true}, WatermarkConfig: cfg}
}

func (m *watermark) Place(l *table.Layout) {
	m.queues.Place(l)
	m.progress = table.Place[watermarkState](l)
	m.bounds = table.PlacePerProcess[bound](l)
}

func (m *watermark) Start(host park.Host) {
	m.start(host, m.refresh)
	m.bound = &m.bounds[host.Self().Index()]
	if m.shared {
		m.held = holdingsOf(host.Session(), m.bound)
	} else { // nobody outlives this process, so it need not enrol
		m.held = new(holdings)
		m.held.enrolled.Store(true)
		m.progress.extent.Store(1)
	}
}

// enrol gives this process its bound. The slot that it keeps is what makes its death,
// or the closing of its set, bring a repair.
func (m *watermark) enrol(ctx context.Context, borrowing park.Handle) error {
	held := m.held
	if held.enrolled.Load() {
		return nil
	}
	hook.At("watermark.enrol.entered")
	// One at a time, or a loser would want a slot that the winner keeps.
	if err := held.awaitTurn(ctx); err != nil {
		return err
	}
	defer func() { <-held.enrolling }()
	if held.enrolled.Load() {
		return nil
	}
	_, err := borrowing.Hold(ctx, func(call park.Call) error {
		if err := m.lock.Lock(ctx, call, senderClass); err != nil {
			return err
		}
		defer m.unlock()
		m.abandon(m.bound) // an earlier owner's departure may not have been repaired yet
		m.lock.Defer(lwlock.Routine)
		if err := m.checkOpen(); err != nil {
			return err
		}
		m.progress.extent.Store(max(m.progress.extent.Load(), uint32(m.host.Self().Index())+1))
		m.bound.owner.Store(uint64(call.ID()))
		hook.At("watermark.enrol.owned")
		call.OnClose(held.evict)
		held.enrolled.Store(true)
		return nil
	})
	return err
}

// beginWithoutLock reports whether it has opened pos.
func (m *watermark) beginWithoutLock(pos Position) bool {
	held, done := m.held, &m.progress.highestDone
	held.mu.Lock()
	lowest, some := held.open.lowest()
	covered := some && lowest <= pos // the bound holds the mark back already
	if !held.enrolled.Load() || !covered && Position(done.Load()) >= pos {
		held.mu.Unlock()
		return false
	}
	hook.At("watermark.begin.looked")
	m.add(pos)
	hook.At("watermark.begin.bounded")
	if covered || Position(done.Load()) < pos {
		held.mu.Unlock()
		return true
	}
	held.open.remove(pos)
	m.publish()
	held.mu.Unlock()
	m.moveMark() // a mover may have been held back
	return false
}

// begin needs the lock.
func (m *watermark) begin(pos Position) error {
	if mark := Position(m.levels[0].released.Load()); pos < mark {
		return fmt.Errorf("%w: position %d, mark %d", ErrBelowMark, pos, mark)
	}
	m.held.mu.Lock()
	defer m.held.mu.Unlock()
	if !m.held.enrolled.Load() {
		return ErrClosed
	}
	m.add(pos)
	return nil
}

// add and publish need the holdings' mutex.
func (m *watermark) add(pos Position) {
	if m.DoneIfAbandoned {
		raise(&m.bound.begun, pos)
	}
	m.held.open.add(pos)
	m.publish()
}

func (m *watermark) publish() {
	limit := unbounded
	if lowest, some := m.held.open.lowest(); some {
		limit = below(lowest)
	}
	if m.bound.load() != limit {
		m.bound.store(limit)
	}
}

func (m *watermark) done(pos Position) error {
	if err := m.checkOpen(); err != nil {
		return err
	}
	m.host.SyncRace()
	held := m.held
	hook.At("watermark.done.entered")
	held.mu.Lock()
	if !held.open.remove(pos) {
		held.mu.Unlock()
		if m.host.Closed() {
			return ErrClosed
		}
		return fmt.Errorf("%w: position %d is not open in this process", ErrNotBegun, pos)
	}
	raise(&m.progress.highestDone, pos)
	hook.At("watermark.done.counted")
	m.publish()
	limit := m.bound.load()
	held.mu.Unlock()
	hook.At("watermark.done.published")
	if !m.levels[0].reached(limit) {
		m.moveMark()
	}
	return nil
}

func (m *watermark) moveMark() { m.host.Step(func() { m.lock.Defer(lwlock.Routine) }) }

// refresh moves the mark. It needs the lock.
func (m *watermark) refresh(work lwlock.Work) {
	bounds := m.bounds[:min(int(m.progress.extent.Load()), len(m.bounds))]
	if work&lwlock.Repair != 0 {
		for i := range bounds {
			if id := bounds[i].owner.Load(); id != 0 && !m.host.Present(id) {
				m.abandon(&bounds[i])
			}
		}
	}
	mark := Position(m.progress.highestDone.Load())
	for i := range bounds {
		mark = min(mark, bounds[i].load())
		hook.At("watermark.move.next")
	}
	m.levels[0].raise(mark)
}

const abandonment = "a process died or closed its set with positions open in a watermark"

var errAbandoned = errs.Broken(abandonment)

// abandon deals with the bound of a process that has gone. It needs the lock.
func (m *watermark) abandon(b *bound) {
	if b.load() != unbounded {
		if !m.DoneIfAbandoned {
			m.state.closure.CompareAndSwap(open, abandoned)
			return
		}
		raise(&m.progress.highestDone, Position(b.begun.Load()))
		hook.At("watermark.repair.counted")
		b.store(unbounded)
	}
	b.begun.Store(0)
	b.owner.Store(0)
}
