package observe

import (
	"sync/atomic"
	"time"
)

// A FirstSeen tells how long something has lasted, at no cost to whoever began it. Reading
// the clock takes longer than an uncontended lock does. So the holder only leaves a key
// that no recent hold had, and those with time to spare record when they first saw it: a
// waiter on its way to sleep, the poll, a reader of figures. Each note comes after the
// beginning, so an age is never too high. A FirstSeen can live in a segment.
//
//	bits 40-63  a hash of the key
//	bits  0-39  the Unix time in milliseconds, which wraps; the one clock that containers share
type FirstSeen struct{ word atomic.Uint64 }

const (
	timeBits = 40
	timeMask = 1<<timeBits - 1
)

// NoKey is the key of a time between holds.
const NoKey = 0

func hashOf(key uint64) uint64 { return (key*0x9e3779b97f4a7c15 | 1<<timeBits) &^ timeMask }

// Note says that key is what there is now. It reads the clock only if the key is new.
func (s *FirstSeen) Note(key uint64) {
	if last := s.word.Load(); key == NoKey && last != 0 {
		s.word.CompareAndSwap(last, 0)
	} else if key != NoKey && last&^timeMask != hashOf(key) {
		s.word.CompareAndSwap(last, hashOf(key)|uint64(time.Now().UnixMilli())&timeMask)
	}
}

// Age returns how long ago key was first noted, or zero.
func (s *FirstSeen) Age(key uint64) time.Duration {
	last := s.word.Load()
	if key == NoKey || last&^timeMask != hashOf(key) {
		return 0
	}
	elapsed := (uint64(time.Now().UnixMilli()) - last) & timeMask
	if elapsed > timeMask/2 { // the clock was set back
		return 0
	}
	return time.Duration(elapsed) * time.Millisecond
}
