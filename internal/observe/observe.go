// Package observe carries the figures of sets and primitives to the collector, to
// reports and to the benchmark, without adding to the public API.
package observe

import (
	"time"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// Figures is what a Source reports. Parts that do not apply are nil.
type Figures struct {
	Present    *Present   // a set or a primitive
	Kernel     *Kernel    // a set, or a backend
	Waits      *Waits     // a set, or a primitive with a set of its own
	Peers      *Peers     // a set in a segment
	GroupSizes *Histogram // a group or a proc array
	Pipeline   *Pipeline
	Permits    *Permits
	Robust     *Robust
	Locks      []Lock
	Levels     []Level // a queue or a primary
	// WatermarkHits counts a primary's waits that ended without its lock.
	WatermarkHits uint64
}

// Kernel describes the wakes that went through a backend.
type Kernel struct {
	wake.Stats
	Fallbacks map[wake.Reason]uint64 // times that a backend gave up the ring
	// Live has the Kind and the Reason of each live process's backend.
	Live map[segment.Process]wake.Status
}

// Waits describes the sleeping and waking on a set's slots.
type Waits struct {
	Asleep              int
	SlotWaits           uint64    // calls that found no free slot, and waited for one
	Cancelled, TimedOut uint64    // waits that were ended by their context, or by a client's timeout
	BatchSizes          Histogram // sleepers woken per flush; Sum is all sleepers woken
	FlushNanos          Histogram // sampled
	WaitNanos           Histogram // sampled
}

// Peers describes a segment's processes.
type Peers struct {
	Attached int
	Deaths   uint64
	NameLost bool
}

// PeersOf describes those of a segment that is only being read.
func PeersOf(h *segment.HeaderInfo) *Peers {
	return &Peers{Attached: h.Attached(), Deaths: h.Deaths, NameLost: h.NameLost}
}

// Pipeline describes a pipeline, over all its clients.
type Pipeline struct {
	InFlight                 uint64 // submitted, and not yet finished by a leader
	RequestBytes, ReplyBytes uint64 // in use
	BatchSizes               Histogram
	SpaceWaits, Timeouts     uint64
	Clients, MaxClients      int
	HasLeader                bool
}

// Permits describes a weighted semaphore.
type Permits struct {
	Size, Held uint64
	Waiters    int
	Waits      uint64 // requests that were queued
	Reclaimed  uint64 // permits that their holder never released
}

// Robust describes a public lock.
type Robust struct{ Repairs uint64 }

// Lock counts one class of a lock's callers.
type Lock struct {
	Name     string // "array_shared", "array_exclusive", "waiter", "sender", "read" or "write"
	Acquired uint64
	Blocked  uint64 // acquisitions that slept
}

// Level describes one position queue.
type Level struct {
	Name     string // "write", "flush", "apply", or "position" for a lone queue
	Depth    int
	Released uint64
	Stalled  time.Duration // for at least how long it has had waiters, and released none
}
