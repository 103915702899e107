package syncrep

// The sender's side. Four changes keep its work out of the queue lock:
//
//  1. Released waiters are woken after the lock is dropped.
//  2. The positions are computed before it is taken, and a standby that does
//     not count never takes it.
//  3. There is one release per drain, not one per reply.
//  4. The released position is read without the lock, by waiters and by
//     senders that have nothing new to release.
//
// Only the benchmark ever turns one off.

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
)

// ErrTooManyStandbys means that [MaxStandbys] are connected already.
var ErrTooManyStandbys = errs.New("syncrep: too many standbys")

// A Reply is how far a standby says that it has got. Each replaces the last,
// even if it is lower; what has been released stays released.
type Reply struct {
	Write, Flush, Apply Position
}

// A Standby is a sender's handle on one connection. One goroutine uses it at a
// time. If that process dies, the standby is disconnected.
type Standby struct {
	primary *primary
	slot    park.Hold
	state   *standbyState
	index   int
}

// Connect registers a standby under its application name. It does not count
// until [Standby.CaughtUp] is called.
//
// Unlike PostgreSQL, it takes connections that share a name, in either ASCII case, for one
// standby, which holds what any of them has reported. So one that reconnects before its old
// connection is closed cannot meet a count of two alone. Give each standby its own name.
func (p *Primary) Connect(ctx context.Context, name string) (*Standby, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	s := &Standby{primary: p.view.Core}
	slot, err := p.view.Hold(ctx, func(call park.Call) error { return s.connect(ctx, call, name) })
	if err != nil {
		return nil, err
	}
	s.slot = slot
	return s, nil
}

func (s *Standby) connect(ctx context.Context, call park.Call, name string) error {
	core := s.primary
	if err := core.lock.Lock(ctx, call, senderClass); err != nil {
		return err
	}
	defer core.unlock()
	if err := core.refusal(); err != nil {
		return err
	}
	replication := core.replication
	for index := range replication.standbys {
		state := &replication.standbys[index]
		if state.slot.Load() != 0 {
			continue
		}
		for level := range state.positions {
			state.positions[level].Store(0)
		}
		state.name = storeName(name)
		replication.extent.Store(max(replication.extent.Load(), uint32(index)+1))
		state.slot.Store(uint64(call.ID()))
		hook.At("primary.connect.registered")
		core.applyConfig()
		s.state, s.index = state, index
		return nil
	}
	return fmt.Errorf("%w: the limit is %d", ErrTooManyStandbys, MaxStandbys)
}

// CaughtUp says that the standby has been sent all the log there was, so that
// commits may wait for it. It does not block.
func (s *Standby) CaughtUp() {
	_ = s.slot.Call(func(park.Call) error { // once closed, it never counts again
		if !s.state.caughtUp.Swap(true) {
			s.primary.lock.Defer(lwlock.Routine)
		}
		return nil
	})
}

// Close disconnects the standby, once the replies that it has given have
// counted. Under FIRST the next candidate takes its place, which may release
// commits. It does not block, and closing again does nothing.
func (s *Standby) Close() {
	s.slot.Release(func() {
		s.state.leaving.Store(true)
		hook.At("primary.close.disconnected")
		s.primary.lock.Defer(lwlock.Routine)
	})
}

// maxDrain bounds how many replies can put a release off.
const maxDrain = 64

// Drain takes the replies that have arrived, then releases the commits that
// they confirm, once.
//
// next must not block. It returns a reply and true, or false if no whole reply
// is at hand; or an error, which Drain returns. A reply that comes with true
// counts even beside an error. The release happens however Drain ends, a panic
// in next included. ctx covers only the short wait for the queue's lock: if it
// ends, the lock's holder does the release, and Drain does not fail.
//
// If next closes the standby, the earlier replies count and Drain returns
// [ErrClosed].
//
// So that a standby which never pauses cannot put the release off, Drain stops
// after 64 replies and reports that there may be more.
func (s *Standby) Drain(ctx context.Context, next func() (Reply, bool, error)) (more bool, err error) {
	err = s.slot.Call(func(call park.Call) (err error) {
		more, err = s.drain(ctx, call, next)
		return err
	})
	return more, err
}

func (s *Standby) drain(ctx context.Context, call park.Call, next func() (Reply, bool, error)) (more bool, err error) {
	if err := s.primary.checkOpen(); err != nil {
		return false, err
	}
	pending := false
	defer func() {
		if pending && !s.slot.Released() { // if next closed the standby, Close has released
			s.release(ctx, call)
		}
	}()
	for range maxDrain {
		reply, ok, err := next()
		if s.slot.Released() {
			return false, errors.Join(ErrClosed, err)
		}
		if ok {
			s.record(reply)
			if pending = s.primary.changes&primitive.ReleasePerDrain != 0; !pending {
				s.release(ctx, call)
			}
		}
		if !ok || err != nil {
			return false, err
		}
	}
	return true, nil
}

// Report is Drain for a single reply.
func (s *Standby) Report(ctx context.Context, reply Reply) error {
	return s.slot.Call(func(call park.Call) error {
		if err := s.primary.checkOpen(); err != nil {
			return err
		}
		s.record(reply)
		s.release(ctx, call)
		return nil
	})
}

func (s *Standby) record(reply Reply) {
	s.primary.host.SyncRace()
	s.state.positions[Write].Store(uint64(reply.Write))
	flushed := s.state.positions[Flush].Swap(uint64(reply.Flush))
	s.state.positions[Apply].Store(uint64(reply.Apply))
	hook.At("primary.reply.recorded")
	// It is a candidate no longer, and its successor may have nothing more to say.
	if reply.Flush == 0 && flushed != 0 {
		s.primary.lock.Defer(lwlock.Routine)
	}
}

func (s *Standby) release(ctx context.Context, call park.Call) {
	p, version := s.primary, &s.primary.replication.version
	// Whatever makes this standby count later computes the positions itself,
	// and sees the ones just recorded.
	if !s.state.isCandidate() {
		return
	}
	var held positions
	computedAt := uint64(1) // odd: not computed
	if p.changes&primitive.ComputeBeforeLock != 0 {
		var counts bool
		computedAt = version.Load()
		held, counts = p.held(s.index)
		if computedAt%2 == 0 && version.Load() == computedAt && (!counts || p.watermark && p.covers(held)) {
			return
		}
	}
	hook.At("primary.release.computed")
	if err := p.lock.Lock(ctx, call, senderClass); err != nil {
		p.lock.Defer(lwlock.Routine)
		return
	}
	// Positions from an earlier config must not release commits under this one.
	if computedAt%2 != 0 || version.Load() != computedAt {
		held, _ = p.held(s.index)
	}
	p.raise(held)
	hook.At("primary.release.raised")
	var wakes park.Wakes
	p.catchUp(&wakes)
	if p.changes&primitive.WakeAfterUnlock == 0 {
		wakes.Flush()
	}
	p.unlockWith(&wakes)
}

func (p *primary) covers(held positions) bool {
	for level, pos := range held {
		if !p.levels[level].reached(pos) {
			return false
		}
	}
	return true
}
