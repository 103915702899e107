// Package observe defines the figures of sets and primitives. A primitive fills them in, and
// packages metrics and inspect and the commands format them. None of it is public API.
package observe

import (
	"time"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// Figures is what a Source reports. What does not apply is zero, and a closed source's
// Figures are all zero. Package metrics exports a part if it is not nil.
type Figures struct {
	// Package park fills these in for a protocol.
	Name, Set string
	Kind      kind.Kind
	Who       func(segment.Process) segment.PeerInfo // describes a process that the rest names

	Waiters        map[segment.Process]int
	Holds          []Hold
	Broken, Closed string // why, if it is

	// These count a set's slots, a weighted semaphore's permits or a pipeline's clients.
	Capacity, Taken uint64

	// A set has these. A primitive with a set of its own has Waits, and a backend has Kernel.
	SlotWanted *bool // a caller has waited for a slot, and may still be waiting; nil if the set grows
	Waits      *Waits
	Kernel     *Kernel
	Peers      *Peers // in a segment

	// Tokens reads a semaphore's. It is a function so that a collector never touches the
	// semaphore's memory, which the caller of sema.SemaphoreAt may have unmapped.
	Tokens func() int

	Permits    *Permits
	Pipeline   *Pipeline
	GroupSizes *Histogram // a group or a proc array
	Failures   *Failures  // with either
	Locks      []Lock
	Repairs    *uint64 // how often a public lock's Repair has succeeded

	// A proc array has these.
	Oldest  *Transaction // zero if none is open
	InDoubt int

	// A queue, a watermark or a primary has these.
	Levels        []Level
	WatermarkHits uint64 // waits that ended without the lock

	// A primary has these.
	Rule     string // as synchronous_standby_names
	Needed   int
	Standbys []Standby
}

// OutOfSlots reports whether a set is full, and a caller may be waiting for that to end.
func (f *Figures) OutOfSlots() bool {
	return f.SlotWanted != nil && *f.SlotWanted && f.Taken >= f.Capacity
}

// AddWaiters counts n more of a process.
func (f *Figures) AddWaiters(of segment.Process, n int) {
	if f.Waiters == nil {
		f.Waiters = map[segment.Process]int{}
	}
	if f.Waiters[of] += n; f.Waiters[of] == 0 {
		delete(f.Waiters, of)
	}
}

// WaiterCount adds up the processes' waiters.
func (f *Figures) WaiterCount() (n int) {
	for _, count := range f.Waiters {
		n += count
	}
	return n
}

// A Role is a way of holding a primitive.
type Role string

// The roles. Package inspect documents them.
const (
	Writer   Role = "writer"
	Reader   Role = "reader"
	Next     Role = "next"
	Permit   Role = "permits"
	Leader   Role = "leader"
	Batch    Role = "batch"
	Away     Role = "away"
	Full     Role = "full"
	Open     Role = "open"
	Repairer Role = "repairer"
	Inside   Role = "inside"
)

// A Hold is what one process has that others may be waiting for.
type Hold struct {
	Role    Role
	Process segment.Process
	Count   uint64
	Age     time.Duration // at least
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
	Asleep                        int
	SlotWaits                     uint64    // calls that found no free slot, and waited for one
	Cancelled, TimedOut           uint64    // waits that were ended by their context, or by a client's timeout
	CancelledCalls, TimedOutCalls uint64    // those of them that were ForService
	PollHits, PollMisses          uint64    // busy polls that saved a sleep, and that ran out
	BatchSizes                    Histogram // sleepers woken per flush; Sum is all sleepers woken
	FlushNanos                    Histogram // sampled
	WaitNanos                     Histogram // sampled
}

// Peers describes a segment's processes.
type Peers struct {
	Attached int
	Stopped  int // of those; the frozen too
	Deaths   uint64
	NameLost bool
}

// PeersOf describes those of a segment that is only being read.
func PeersOf(h *segment.HeaderInfo) *Peers {
	return &Peers{Attached: h.Attached(), Stopped: h.Stopped(), Deaths: h.Deaths, NameLost: h.NameLost}
}

// Pipeline describes a pipeline, over all its clients.
type Pipeline struct {
	InFlight                 uint64 // submitted, and not yet finished by a leader
	RequestBytes, ReplyBytes uint64 // in use
	Blocked, Unreaped        uint64 // callers that wait for room, and answers that no caller has had
	BatchSizes               Histogram
	BatchNanos               Histogram // from Take to Release
	Requests, SpaceWaits     uint64
	Timeouts, Cancellations  uint64 // requests that their callers gave up
	HasLeader, Draining      bool
	Standbys                 int
	Terms                    uint64 // leaders that there have been
	Retries, Refusals        uint64 // requests given to another leader, and refused by a drain
	EarlyAnswers             uint64
	CappedBatches            uint64
}

// Failures counts those of a pipeline or a group.
type Failures struct {
	Items   uint64 // or requests
	Batches uint64 // that were given one error for all
	Recent  *Failure
}

// A Failure is the last error that a leader gave a whole batch, or a run of items.
type Failure struct {
	Text string
	Age  time.Duration
}

// Permits describes a weighted semaphore.
type Permits struct {
	Waiters   int    // in the queue, and alive
	Waits     uint64 // requests that were queued
	Reclaimed uint64 // permits that their holder never released
}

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
	Lag      uint64        // from there to the furthest position that is waited for
	Stalled  time.Duration // for at least how long it has had waiters, and released none
}

// A Standby is one connection to a primary.
type Standby struct {
	Name                string
	Sender              segment.Process
	SyncState           string
	Write, Flush, Apply uint64
}

// A Transaction holds back a proc array's oldest xmin.
type Transaction struct {
	ID, Xmin uint64 // either may be zero
	Process  segment.Process
	Age      time.Duration // at least
}
