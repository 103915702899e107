package observe

import (
	"time"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/segment"
)

// Present is who waits on a set or a primitive now, and why.
type Present struct {
	Name, Set string
	Kind      kind.Kind

	Waiters map[segment.Process]int
	Holds   []Hold
	Broken  string // why, if it is
	Closed  string // likewise

	Tokens      int          // a semaphore's, where they have been asked for
	Slots       *Slots       // a set
	Replication *Replication // a primary
	Oldest      *Transaction // a proc array; zero if it has none open
	InDoubt     int          // a proc array's transactions

	// Who describes a process that the rest names.
	Who func(segment.Process) segment.PeerInfo
}

// LongestHold leaves out a pipeline's leader, which holds nobody up by leading.
func (p *Present) LongestHold() (longest time.Duration) {
	for _, hold := range p.Holds {
		if hold.Role != Leader {
			longest = max(longest, hold.Age)
		}
	}
	return longest
}

// AddWaiters counts n more of a process.
func (p *Present) AddWaiters(of segment.Process, n int) {
	if p.Waiters == nil {
		p.Waiters = map[segment.Process]int{}
	}
	if n != 0 {
		if p.Waiters[of] += n; p.Waiters[of] == 0 {
			delete(p.Waiters, of)
		}
	}
}

// WaiterCount adds up the processes' waiters.
func (p *Present) WaiterCount() (n int) {
	for _, count := range p.Waiters {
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

// Slots describes a set's.
type Slots struct {
	All, Taken int
	Wanted     bool // a caller has waited for one, and may still be waiting
}

// Replication describes a primary.
type Replication struct {
	Rule     string // as synchronous_standby_names
	Needed   int
	Standbys []Standby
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
