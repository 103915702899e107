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
//	bits  3-31  those of the Stamp of when it was taken
//	bits  0-2   how often in a row it has been taken from a live holder
//
// A holder may be stopped, or stuck in a user's function, so a lease expires. It may also be
// merely slow, so each takeover doubles the term. The repairers that one slow repair draws in
// then grow with the logarithm of its length, and not with the number of processes.
type lease struct{ word atomic.Uint64 }

const (
	firstTerm    = 200 * time.Millisecond
	maxDoublings = 5
	doublingBits = 7
)

// take returns what to give to release, or 0 if another has the lease.
func (l *lease) take(host Host, now Stamp) (held uint64) {
	last := l.word.Load()
	var doublings uint64
	if host.Alive(segment.Process(last >> 32)) {
		doublings = min(last&doublingBits, maxDoublings)
		if now.distance(Stamp(last)) < firstTerm<<doublings {
			return 0
		}
		doublings++
	}
	held = uint64(host.Self())<<32 | uint64(now)&^doublingBits | doublings
	if !l.word.CompareAndSwap(last, held) {
		return 0
	}
	return held
}

// release leaves alone a lease that has been taken over.
func (l *lease) release(held uint64) { l.word.CompareAndSwap(held, 0) }
