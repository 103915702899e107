package hook

// This file marks the steps of the real protocols, so that a test can
// stop a party between any two of them, run another, or kill the process.
// Without the pausepoints build tag the marks compile to nothing.
//
// A point is named "protocol.operation.step", after the step just taken. None
// may stand where a sync.Mutex is held that another party could wait for; use a Mutex.

import "sync/atomic"

// Futexes stands in for futex(2), so that a test can tell when every party is
// asleep. Wait may return for no reason.
type Futexes interface {
	Wait(word *atomic.Uint32, expect uint32)
	Wake(word *atomic.Uint32, n int) (woken int)
}
