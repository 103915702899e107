//go:build linux

package synccommit

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	pt "github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl/pgrepltest"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/syncrep"
)

// Every commit checks its quorum, so it is enough that they all go on.
func TestNoEarlyAcknowledgementAsStandbysAreKilled(t *testing.T) {
	for level, names := range map[string]string{"flush": "ANY 2 (s1, s2, s3)", "apply": "FIRST 2 (s1, s2, s3)"} {
		t.Run(names, func(t *testing.T) {
			spec := testSpec(64, 3, names)
			spec.Level = level
			r := newRig(t, spec)
			must(t, r.Ready(r.ctx))

			var stopped atomic.Bool
			var load sync.WaitGroup
			defer load.Wait()
			defer stopped.Store(true)
			load.Go(func() {
				for !stopped.Load() && !t.Failed() {
					r.commit(5)
				}
			})
			// The oldest die first. One at a time leaves a quorum; more do not.
			for _, deaths := range []int{1, 1, 2, 1, 3, 2} {
				for range deaths {
					receive(r, r.spawned).Kill()
				}
				must(t, r.primary.Wait(r.ctx, r.level, syncrep.Position(r.log.Flushed()+500*wal.RecordSize)))
			}
		})
	}
}

func TestEarlyAcknowledgementFailsTheCommit(t *testing.T) {
	spec := testSpec(1, 1, "ANY 2 (s1, liar)")
	spec.Listen = "127.0.0.1:0"
	r := newRig(t, spec)
	liar, err := r.primary.Connect(r.ctx, "liar")
	must(t, err)
	defer liar.Close()
	liar.CaughtUp()
	must(t, liar.Report(r.ctx, syncrep.Reply{Write: 1 << 40, Flush: 1 << 40}))
	if err := r.clients[0].Do(r.ctx); err == nil || !strings.Contains(err.Error(), "1 of 2 standbys") {
		t.Errorf("the commit returned %v", err)
	}
}

func TestStandbyThatFallsOutOfTheLogIsDropped(t *testing.T) {
	r := newRig(t, testSpec(1, 0, ""))
	peer := pt.Stream(t, r.addr, "slow", wal.Origin)
	end := r.flushLocally(wal.Size(1) / wal.RecordSize) // a little more than is kept
	if err := receive(r, r.drops); !errors.Is(err, pgrepl.ErrRemoved) {
		t.Error(err)
	}
	peer.Close()
	pt.Stream(t, r.addr, "slow", end-wal.RecordSize).AwaitLog(end)
}

func TestMalformedPeerLeavesTheRunGoing(t *testing.T) {
	r := newRig(t, testSpec(8, 1, "*"))
	must(t, r.Ready(r.ctx))
	pt.Dial(t, r.addr).Send([]byte("GET / HTTP/1.1\r\n\r\n"))
	pt.Stream(t, r.addr, "s1", wal.Origin).Send(pt.Reply(1<<40, 1<<40, 1<<40))
	for range 2 {
		r.commit(10)
		if err := receive(r, r.drops); !errors.Is(err, pgrepl.ErrProtocol) {
			t.Error(err)
		}
	}
	r.commit(10)
}

func TestStandbyRejectsADamagedRecord(t *testing.T) {
	s := store{account: new(account), applied: wal.Origin}
	var record [wal.RecordSize]byte
	wal.Record{}.Encode(&record, wal.Origin)
	must(t, s.Write(record[:10], wal.Origin))
	must(t, s.Apply())
	must(t, s.Write(record[10:], wal.Origin+10))
	must(t, s.Apply())
	must(t, s.Write(record[:], wal.Origin+wal.RecordSize))
	if err := s.Apply(); err == nil || s.account.held[syncrep.Apply].Load() != wal.Origin+wal.RecordSize {
		t.Errorf("a repeated record gave %v, and left the store at %#x", err, s.applied)
	}
}
