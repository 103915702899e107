package lwlock

// These are the usual cases of TryEnter and Leave, in pieces that the compiler inlines. The calls
// that they save are a third of an uncontended hold.

import "github.com/wakeup/wakeup/internal/hook"

// ClaimUnread takes a lent lock that is free and has never had a reader. KeepClaim must follow.
func (l *Lock) ClaimUnread() bool {
	s := l.state
	unread := s.rowsInUse.Load() == 0
	hook.At("lock.try.checked")
	return unread && s.word.CompareAndSwap(0, uint64(l.inside))
}

// KeepClaim reports false if a first reader has come, who may not have seen the claim. The
// caller must then Leave.
func (l *Lock) KeepClaim(class Class) bool {
	hook.At("lock.try.claimed")
	if l.state.rowsInUse.Load() != 0 {
		return false
	}
	l.state.acquired[class].Count()
	return true
}

// Free ends a hold that has entered, unless a waiter may be starving. If the lock then
// HasWaiters, the caller must WakeWaiters.
func (l *Lock) Free() bool {
	s := l.state
	return s.acquired[0].Load()+s.acquired[1].Load() < s.nextCheck.Load() && s.word.CompareAndSwap(uint64(l.inside), 0)
}

// HasWaiters follows Free.
func (l *Lock) HasWaiters() bool {
	hook.At("lock.release.freed")
	return l.readers.Any() || l.writers.Any()
}

// WakeWaiters makes the wakes that freeing the lock owes.
func (l *Lock) WakeWaiters() {
	if l.owesWakes() {
		l.finishRelease(true, false)
	}
}
