package hook

// This file makes every ring in the process misbehave on request, so
// that tests and soaks can reach paths that a healthy kernel never takes. It is
// part of normal builds, and costs an atomic load per system call when unused.

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// RingFaults describes how rings misbehave. Its functions may be nil, and may be
// called from several goroutines at once.
type RingFaults struct {
	// Setup runs before io_uring_setup. An error stands in for the call.
	Setup func(entries int) error
	// Enter runs before io_uring_enter, and returns how many of the queued
	// entries the kernel is to take. An error stands in for the call.
	Enter func(queued int) (take int, err error)
	// UnknownOpcode sends wakes under an opcode that no kernel has, so that
	// they are refused as they are before Linux 6.7.
	UnknownOpcode bool
}

var active atomic.Pointer[RingFaults]

// ActiveRingFaults returns the faults in force, or nil.
func ActiveRingFaults() *RingFaults { return active.Load() }

// SetRingFaults puts f in force until restore is called.
func SetRingFaults(f RingFaults) (restore func()) {
	previous := active.Swap(&f)
	return func() { active.Store(previous) }
}

// ShortCounts returns faults under which an enter, with the given probability,
// takes a random part of what is queued. It always takes at least one entry, so
// the ring stays in use.
func ShortCounts(seed uint64, probability float64) RingFaults {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return RingFaults{Enter: func(queued int) (int, error) {
		mu.Lock()
		defer mu.Unlock()
		if queued < 2 || random.Float64() >= probability {
			return queued, nil
		}
		return 1 + random.IntN(queued-1), nil
	}}
}
