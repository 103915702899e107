package park

import (
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/segment"
)

// A lease says who is repairing a region, so that the other survivors need not. It only saves
// work: repairs are correct however many overlap.
//
//	bits 32-63  the holder, a segment.Process; 0 if there is none
//	bits 28-31  how often in a row it has been taken from a live holder
//	bits  0-27  when it was taken, in milliseconds of the wall clock, which all containers share
//
// A holder may be stopped, or stuck in a user's function, so a lease expires. It may also be
// merely slow, so each takeover doubles the term. The repairers that one slow repair draws in
// then grow with the logarithm of its length, and not with the number of processes.
type lease struct{ word atomic.Uint64 }

const (
	firstTerm    = 200 * time.Millisecond
	maxDoublings = 5

	stampBits = 28
	stampMask = 1<<stampBits - 1
)

// take returns what to give to release, or 0 if another has the lease.
func (l *lease) take(host Host, now time.Time) (held uint64) {
	last, stamp := l.word.Load(), uint64(now.UnixMilli())&stampMask
	var doublings uint64
	if host.Alive(segment.Process(last >> 32)) {
		doublings = min(uint64(uint32(last)>>stampBits), maxDoublings)
		// The clock may have stepped either way, or the holder have read it after this caller.
		age := time.Duration(min((stamp-last)&stampMask, (last-stamp)&stampMask)) * time.Millisecond
		if age < firstTerm<<doublings {
			return 0
		}
		doublings++
	}
	held = uint64(host.Self())<<32 | doublings<<stampBits | stamp
	if !l.word.CompareAndSwap(last, held) {
		return 0
	}
	return held
}

// release leaves alone a lease that has been taken over.
func (l *lease) release(held uint64) { l.word.CompareAndSwap(held, 0) }
