//go:build linux

package soak

// The bank is a small engine with snapshot isolation. A teller moves money between its two
// accounts, has the commit record written by whoever leads the log, waits for the standbys,
// and only then ends its transaction. Every snapshot must find that the accounts add up to
// nothing, and that the standbys hold each transfer that it sees.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

type bankLedger struct {
	tellers             [Workers * actorsPerKind][2]version
	transfers, resolved atomic.Uint64
}

// A version is a teller's accounts as one transaction has left them.
type version struct {
	id       atomic.Uint64 // written first
	balances [2]atomic.Int64
	position atomic.Uint64 // of its commit record
	logged   atomic.Uint64 // its id, once that is in the log
}

// A commitRecord names a version. The zero one is a barrier.
type commitRecord struct {
	ID              procarray.ID
	Teller, Version uint32
}

// openBank follows the opening of the primary. Only a worker resolves.
func (st *stage) openBank(resolves bool) {
	st.log = must(group.Open(st.set, "log", group.Config[commitRecord]{Run: st.writeLog, Repair: func() error { return nil }}))
	primitive.GatherFrom(st.log, 1)
	var cfg procarray.Config
	if resolves {
		slot := must(st.set.Acquire(sema.Auto))
		cfg.Resolve = func(ctx context.Context, id procarray.ID) error {
			st.ledger.bank.resolved.Add(1)
			return st.settle(ctx, slot, id)
		}
	}
	st.array = must(procarray.Open(st.set, "array", cfg))
}

func (st *stage) writeLog(records []commitRecord) error {
	for _, r := range records {
		if linger(); r.ID != 0 {
			v := &st.ledger.bank.tellers[r.Teller][r.Version]
			v.position.Store(uint64(st.nextPosition()))
			v.logged.Store(uint64(r.ID))
		}
	}
	return nil
}

// settle returns once a transaction's commit record is confirmed, or will never be written.
func (st *stage) settle(ctx context.Context, slot *sema.Slot, id procarray.ID) error {
	err := group.ErrLeaderDied
	for errors.Is(err, group.ErrLeaderDied) {
		err = st.log.With(slot).Submit(ctx, commitRecord{})
	}
	if err != nil {
		return err
	}
	return st.confirm(ctx, slot, id)
}

func (st *stage) confirm(ctx context.Context, slot *sema.Slot, id procarray.ID) error {
	for t := range st.ledger.bank.tellers {
		for i := range 2 {
			if v := &st.ledger.bank.tellers[t][i]; v.logged.Load() == uint64(id) {
				return st.primary.With(slot).Wait(ctx, syncrep.Flush, syncrep.Position(v.position.Load()))
			}
		}
	}
	return nil
}

// visible returns the index of a teller's latest version that a's snapshot sees as committed.
// The zero version counts as that.
func (a *actor) visible(teller int) (index int) {
	var latest uint64
	index = -1
	for i := range 2 {
		v := &a.ledger.bank.tellers[teller][i]
		if id := v.id.Load(); (id == 0 || a.snapshot.Visible(procarray.ID(id)) && v.logged.Load() == id) && (index < 0 || id > latest) {
			index, latest = i, id
		}
	}
	require(index >= 0, "no version is reused while a snapshot needs it")
	return index
}

// audit reads each teller's two accounts at different times.
func (a *actor) audit() {
	var total int64
	for account := range 2 {
		for teller := range a.ledger.bank.tellers {
			v := &a.ledger.bank.tellers[teller][a.visible(teller)]
			total += v.balances[account].Load()
			require(syncrep.Position(v.position.Load()) <= a.primary.Position(syncrep.Flush), "a snapshot sees no commit that the standbys lack")
		}
		runtime.Gosched()
	}
	if total != 0 {
		ok(fmt.Errorf("a snapshot has a total of %d", total))
	}
}

// transfer returns once its transaction may end. It does nothing while a snapshot may need
// the teller's older version, or a dead predecessor's transfer is in doubt.
func (a *actor) transfer(ctx context.Context, id procarray.ID) {
	teller := a.worker*actorsPerKind + a.index%actorsPerKind
	versions, horizon := &a.ledger.bank.tellers[teller], uint64(must(a.array.With(a.slot).OldestXmin(a.patient)))
	if max(versions[0].id.Load(), versions[1].id.Load()) >= horizon {
		return
	}
	current, amount := a.visible(teller), rand.Int64N(1000)
	from, to := &versions[current], &versions[1-current]
	to.id.Store(uint64(id))
	to.balances[0].Store(from.balances[0].Load() - amount)
	to.balances[1].Store(from.balances[1].Load() + amount)
	if ok(a.log.With(a.slot).Submit(ctx, commitRecord{id, uint32(teller), uint32(1 - current)}), timeout, group.ErrOutcomeUnknown) {
		ok(a.confirm(a.patient, a.slot, id))
		a.ledger.bank.transfers.Add(1)
	} else {
		ok(a.settle(a.patient, a.slot, id))
	}
}

func (st *stage) inDoubt() int { return observe.Read(st.array).InDoubt }
