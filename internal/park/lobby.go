package park

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

// A lobby is where one process's callers wait for a slot of a fixed or shared set.
// Having none, they sleep on a private set. Only the first in line, the scout, looks
// for a slot, so they are served in order and block at most one thread.
type lobby struct {
	home    *fixed
	seats   *Set
	guests  table.Table[guest] // by seat
	forCall bool               // a call that borrows a slot waits too

	mu    sync.Mutex // guards the links, and changes of scout
	line  waitq.List[guest]
	scout atomic.Uint32 // the first's seat, or nobody
}

type guest struct {
	link waitq.Link[guest]
	seat uint32
}

const nobody = ^uint32(0)

// patience is how often a scout looks in vain before it pleads.
const patience = 4

func newLobby(home *fixed) *lobby {
	l := &lobby{home: home, seats: NewGrowing()}
	l.seats.space.Lay(nil, l.guests.Place)
	l.scout.Store(nobody)
	return l
}

// WaitForSlots has a call that finds no slot to borrow wait for one, unless its context
// is NoWait. It comes before any call, and not on a growing set.
func (set *Set) WaitForSlots() { set.lobby.forCall = true }

// AcquireContext is Acquire, but waits while there is no free slot. It leaves deaths to
// the segment's watch.
func (set *Set) AcquireContext(ctx context.Context, style Style) (*Slot, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if set.lobby == nil || style > Thread {
		return set.Acquire(style) // which refuses
	}
	s, err := set.lobby.home.acquire(style)
	if !errors.Is(err, ErrNoSlots) {
		return s, err
	}
	s = set.newSlot(style)
	if err := set.lobby.wait(ctx, s); err != nil {
		return nil, err
	}
	return s, nil
}

// beginLate follows a begin that failed with refusal, and waits for a slot if it may.
func (h Handle) beginLate(ctx context.Context, refusal error) (*Slot, error) {
	l := h.set.lobby
	if l == nil || !l.forCall || ctx == NoWait || !errors.Is(refusal, ErrNoSlots) {
		return nil, refusal
	}
	s, _ := h.set.spare.Get().(*Slot)
	if s == nil {
		s = l.home.newLoan()
	}
	if err := l.wait(ctx, s); err != nil {
		h.set.spare.Put(s)
		return nil, err
	}
	if err := s.enter(); err != nil {
		return nil, err
	}
	s.uses++
	return s, nil
}

// wait makes s the owner of a cell.
func (l *lobby) wait(ctx context.Context, s *Slot) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := Handle{set: l.seats}.Call(NoWait, func(c Call) error {
		l.join(c.Index())
		defer l.leave(c.Index())
		l.home.set.ownCounters().slotWaits.Add(1)
		hook.At("vacancy.wait.queued")
		if err := c.Await(ctx, func() bool { return l.scout.Load() == c.Index() }); err != nil {
			return err
		}
		return l.home.scout(ctx, c, s)
	})
	return Host{l.home.set}.CountEnd(err) // nobody reads the seats' figures
}

func (l *lobby) join(seat uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.guests.At(seat)
	g.seat = seat
	if l.line.Empty() {
		l.scout.Store(seat)
	}
	l.line.PushBack(g, &g.link)
}

// leave wakes the next in line if that is the scout now. It looks for itself, so a
// wake that the leaver had is not lost.
func (l *lobby) leave(seat uint32) {
	hook.At("vacancy.wait.ended")
	l.mu.Lock()
	g := l.guests.At(seat)
	hasHeir := l.line.Front() == g && g.link.Next() != nil
	l.line.Remove(&g.link)
	if hasHeir {
		l.scout.Store(l.line.Front().seat)
	} else if l.line.Empty() {
		l.scout.Store(nobody)
	}
	l.mu.Unlock()
	if hasHeir {
		l.wakeScout()
	}
}

func (l *lobby) empty() bool { return l.scout.Load() == nobody }

func (l *lobby) wakeScout() {
	if seat := l.scout.Load(); seat != nobody {
		var wakes Wakes
		wakes.Add(Host{l.seats}, seat)
		wakes.Flush()
	}
}

// scout claims a cell for s, and sleeps on seat between tries.
func (f *fixed) scout(ctx context.Context, seat Call, s *Slot) error {
	var (
		looks    int
		pleading bool
		verdict  error
	)
	defer func() {
		if pleading {
			f.withdraw(f.set.self)
			f.held.Add(-1)
		}
	}()
	look := func() (armed uint32, done bool) {
		// Plead first: whoever finds the word armed then finds the plea.
		if looks++; looks > patience && !pleading {
			pleading = f.plead()
		}
		armed = f.vacancy.arm()
		hook.At("vacancy.wait.armed")
		if verdict = s.reserveThread(); verdict == nil {
			verdict = f.claim(s, pleading)
		}
		hook.At("vacancy.wait.looked")
		return armed, !errors.Is(verdict, ErrNoSlots)
	}
	if err := f.sleepBetween(ctx, seat, look); err != nil {
		return err
	}
	return verdict
}

func (f *fixed) sleepBetween(ctx context.Context, seat Call, look func() (armed uint32, done bool)) error {
	if f.set.scope == futex.Shared {
		return AwaitFutex(ctx, seat, f.vacancy, look)
	}
	for armed, done := look(); !done; armed, done = look() {
		// Under steady frees the word may always have changed, and Await not look at ctx.
		if err := seat.slot.ended(ctx); err != nil {
			return err
		}
		if err := seat.Await(ctx, func() bool { return f.vacancy.word.Load() != armed }); err != nil {
			return err
		}
	}
	return nil
}
