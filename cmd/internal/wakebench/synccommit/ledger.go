//go:build linux

package synccommit

import (
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const keptReplies = 256

// A ledger records what each standby holds, apart from the library whose
// acknowledgements are checked against it. A built-in standby writes its own
// account before it replies. An outside one's is written from its replies,
// before the library sees them.
type ledger struct {
	// opened is how many accounts have ever been used. The built-in standbys'
	// come first.
	opened   *atomic.Uint32
	accounts []account
}

type account struct {
	// held is a position for each of the levels. It only rises, since a commit
	// may be checked after the standby that confirmed it has gone.
	held [syncrep.Apply + 1]atomic.Uint64
	// listed says that the setting names this standby.
	listed atomic.Bool

	// The sender's latest replies, for wake latency.
	replyCount atomic.Uint64
	replies    [keptReplies]replyStamp
	_          [24]byte
}

type replyStamp struct {
	pos atomic.Uint64
	at  atomic.Int64
}

func accountCount(spec wakebench.Spec) int { return spec.Standbys + pgrepl.MaxConnections }

func openLedger(seg *shm.Segment, spec wakebench.Spec) (ledger, error) {
	opened, err := shm.Slice[atomic.Uint32](seg, "syncrep.opened", 1)
	if err != nil {
		return ledger{}, err
	}
	accounts, err := shm.Slice[account](seg, "syncrep.accounts", accountCount(spec))
	return ledger{&opened[0], accounts}, err
}

// hold has one caller at a time.
func (a *account) hold(l syncrep.Level, pos uint64) {
	if pos > a.held[l].Load() {
		a.held[l].Store(pos)
	}
}

// holders counts the listed standbys that have pos at the given level.
func (l ledger) holders(at syncrep.Level, pos uint64) (n int) {
	for i := range l.opened.Load() {
		if a := &l.accounts[i]; a.held[at].Load() >= pos && a.listed.Load() {
			n++
		}
	}
	return n
}

// stamp notes when a sender read a reply that confirms pos.
func (a *account) stamp(pos uint64, at int64) {
	n := a.replyCount.Load()
	if n > 0 && a.replies[(n-1)%keptReplies].pos.Load() >= pos {
		return
	}
	a.replies[n%keptReplies].pos.Store(pos)
	a.replies[n%keptReplies].at.Store(at)
	a.replyCount.Store(n + 1)
}

// confirmedAt returns when the first reply that confirms pos was read, if that
// is still known.
func (a *account) confirmedAt(pos uint64) (at int64, known bool) {
	newest := a.replyCount.Load()
	n := newest
	for ; n > 0 && newest-n < keptReplies && a.replies[(n-1)%keptReplies].pos.Load() >= pos; n-- {
		at = a.replies[(n-1)%keptReplies].at.Load()
	}
	return at, n < newest && a.replyCount.Load()-n < keptReplies-1
}

// quorumAt returns when the k-th listed standby confirmed pos, and how many
// are listed.
func (l ledger) quorumAt(pos uint64, k int) (at int64, listed int, known bool) {
	times := make([]int64, 0, 8)
	for i := range l.opened.Load() {
		if a := &l.accounts[i]; a.listed.Load() {
			listed++
			if at, known := a.confirmedAt(pos); known {
				times = append(times, at)
			}
		}
	}
	if k == 0 || len(times) < k {
		return 0, listed, false
	}
	slices.Sort(times)
	return times[k-1], listed, true
}
