package waitq

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

// An Eventcount lets threads of any process sleep until a condition may have changed. A
// waiter calls Prepare, tests its condition, and then calls Wait. A notifier makes the
// condition true, and then calls BeginNotify. So either the waiter sees the condition, or
// the notifier sees the waiter and changes the word, which ends the Wait or forestalls it.
//
//	       Prepare            BeginNotify              EndNotify
//	idle ──────────► waiting ─────────────► notifying ───────────► idle
//	                    ▲───────────────────────┘ Prepare
//
// The word says notifying until the futex wake has been made, and every notifier that
// finds it so makes that wake too, since the first may be stopped or dead. For the same
// reason a wake is for all sleepers: a single one might be stopped, and strand the rest.
type Eventcount atomic.Uint64

// word is a conversion, since the address of a field would be checked by reading it.
func (e *Eventcount) word() *atomic.Uint64 { return (*atomic.Uint64)(e) }

// A State is the value of an Eventcount. Its low half is the futex.
//
//	bits 32-63  the owner's, for a count that must change in one step with the rest
//	bits  2-31  the epoch, which rises as a notifier clears waiting, so no sleeper's value recurs
//	bit      1  notifying
//	bit      0  waiting
type State uint64

const (
	waiting   State = 1 << 0
	notifying State = 1 << 1
	flags           = waiting | notifying
	oneEpoch        = 1 << 2
	lowHalf         = 1<<32 - 1
)

// Idle reports whether a notifier has nothing to do.
func (s State) Idle() bool { return s&flags == 0 }

// Unfinished reports whether a notification was begun, and nobody has prepared since.
func (s State) Unfinished() bool { return s&flags == notifying }

// Notified returns what BeginNotify makes of a State that is not idle.
func (s State) Notified() State {
	if s&waiting == 0 {
		return s
	}
	return s&^lowHalf | (s+oneEpoch)&lowHalf&^flags | notifying
}

// Load returns the State.
func (e *Eventcount) Load() State { return State(e.word().Load()) }

// CompareAndSwap is for an owner that uses the high half.
func (e *Eventcount) CompareAndSwap(old, new State) bool {
	return e.word().CompareAndSwap(uint64(old), uint64(new))
}

// Futex returns the word to wake. It reads nothing, so the memory may be gone.
func (e *Eventcount) Futex() *atomic.Uint32 { return table.LowHalf(e.word()) }

// Prepare returns the value to Wait on, which is never zero.
func (e *Eventcount) Prepare() State { return State(e.word().Or(uint64(waiting))) | waiting }

// PrepareIf is Prepare if the word still holds seen, and otherwise returns zero. An owner that
// relies on Finish needs it, so as not to hide a notification whose condition is still true.
func (e *Eventcount) PrepareIf(seen State) State {
	if !e.CompareAndSwap(seen, seen|waiting) {
		return 0
	}
	return seen | waiting
}

// Wait sleeps until the word differs from what Prepare returned. It may return for no reason.
func (e *Eventcount) Wait(prepared State) error {
	return WatchFutex(e.Futex(), uint32(prepared), futex.Shared)
}

// Cancel spares notifiers their wakes. It is for the only waiter, once that is awake.
func (e *Eventcount) Cancel() { e.word().And(^uint64(flags)) }

// BeginNotify reports whether anyone needs a wake. If so, the caller makes it, and then
// passes begun to EndNotify.
func (e *Eventcount) BeginNotify() (begun State, needed bool) {
	for {
		s := e.Load()
		if s.Idle() {
			return 0, false
		}
		if begun = s.Notified(); begun == s || e.CompareAndSwap(s, begun) {
			return begun, true
		}
	}
}

// WakeAll makes the futex wake now. It reads nothing.
func (e *Eventcount) WakeAll() { WakeFutex(e.Futex(), futex.All, futex.Shared) }

// EndNotify spares later notifiers their wakes, unless a waiter has prepared since.
func (e *Eventcount) EndNotify(begun State) {
	hook.At("eventcount.notify.sent")
	for s := begun; uint32(s) == uint32(begun) && !e.CompareAndSwap(s, s&^notifying); {
		s = e.Load()
	}
}

// Finish completes a notification whose sender could not, or has not yet.
func (e *Eventcount) Finish() {
	if s := e.Load(); s.Unfinished() {
		e.WakeAll()
		e.EndNotify(s)
	}
}

// Interrupt ends every Wait whatever the word says, since that may be damaged.
func (e *Eventcount) Interrupt() {
	for s := e.Load(); !e.CompareAndSwap(s, (s | waiting).Notified()); {
		s = e.Load()
	}
	e.WakeAll()
}
