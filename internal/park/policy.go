package park

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/table"
)

// A RepairPolicy says when and where a protocol is repaired. The zero RepairPolicy suits one
// whose Repair runs no user's function, and has work only if the leaver had a slot or was in a Step.
type RepairPolicy struct {
	// Background gives Repair a goroutine of its own, since it runs a user's function, which may
	// wait. Unless Open starts it, the library's other repairs are done first.
	Background bool
	// Partial says that this handle lacks the user's function that a full repair runs, and
	// leaves that part to others.
	Partial bool
	// EveryDeath has Repair follow every death, since a process can owe the protocol
	// something before any call.
	EveryDeath bool
	// Runs is of the table that Repair scans. The set prunes from it the runs of slots that
	// have no owners and are all Idle.
	Runs *table.Runs

	// Abandoned is for a protocol whose holds outlast calls and take no slot. After every
	// departure some process asks it whether Repair may have work, and so does this one as it
	// closes the set. It is cheap, and changes nothing.
	Abandoned func() bool
	// AfterHalt takes the place of Repair if a process has been stopped, and none has gone.
	// It is for a protocol whose Repair would have others wait for the stopped one.
	AfterHalt func()
	// Poll runs at each poll for deaths, and before Figures unless the set is only being
	// read. It never waits.
	Poll func()
	// Upgrade is for state that outlives a run. It follows Start, in each opener that finds
	// done unset, if this state has taken the place of another version's. predecessor is the
	// first two cache lines of what that had placed, or fewer. The protocol sets done, now or
	// later, once it has no more need of those. Until then another upgrade keeps them and
	// drops this state, so that must stay unused.
	Upgrade func(predecessor []byte, done *atomic.Bool)
}
