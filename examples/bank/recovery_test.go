//go:build linux

package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/syncrep"
)

// commitUnconfirmed starts a commit while the standby is stopped, and returns once its record is flushed.
func (c *cluster) commitUnconfirmed(ctx context.Context, tx transaction) <-chan error {
	c.t.Helper()
	before, result := tx.bank.flushed.Position(), make(chan error, 1)
	go func() { result <- tx.commit(ctx) }()
	c.await("the record flushed", func() bool { return tx.bank.flushed.Position() > before })
	return result
}

func TestLeaderWritesOnWhileCommitsWaitForTheStandby(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	c.process("standby").Stop()
	t1.set(x, 11)
	t2.set(y, 22)
	first, second := c.commitUnconfirmed(patient(t), t1), c.commitUnconfirmed(patient(t), t2)
	begin(t, b).expect(map[int]int64{x: 10, y: 20})
	if len(first)+len(second) != 0 {
		t.Fatal("a commit returned before the standby had it")
	}
	c.process("standby").Continue()
	programtest.Must(t, errors.Join(<-first, <-second))
	begin(t, b).expect(map[int]int64{x: 11, y: 22})
}

func TestCommitOutlivesItsLeader(t *testing.T) {
	c, b, t1, _ := twoAccounts(t)
	c.process("standby").Stop()
	t1.set(x, 11)
	result := c.commitUnconfirmed(patient(t), t1)
	c.replace(0)
	c.process("standby").Continue()
	programtest.Must(t, <-result)
	begin(t, b).reads(x, 11)
}

func TestLeaderThatTakesOverCutsOffATornWrite(t *testing.T) {
	c, b, t1, _ := twoAccounts(t)
	c.start("leader")
	c.await("a second leader", func() bool { return observe.Read(b.commits).Pipeline.Standbys == 1 })
	programtest.Tear(t, b.logPath)
	c.kill(0)
	t1.set(x, 11)
	t1.commits()
	var last record
	programtest.Must(t, readLog(b.logPath, func(r record) { last = r }))
	if !slices.Equal(last.writes, []write{{x, 11}}) {
		t.Errorf("the log ends with %v", last)
	}
}

func TestTransactionInDoubtOutlastsAnyNumberOfLeaders(t *testing.T) {
	c, b, _, survivor := twoAccounts(t)
	doomed := begin(t, c.open())
	doomed.set(x, 11)
	c.kill(0)
	programtest.Must(t, doomed.bank.Close())
	for range 12 { // more than Retry gives one request
		programtest.Must(t, b.commits.Lead(patient(t), func(l *pipeline.Leader) error {
			_, err := l.Take(patient(t))
			return err
		}))
	}
	c.start("leader")
	survivor.set(x, 12)
	survivor.commits()
}

func TestTransactionInDoubtIsUndoneIfItHasNoRecord(t *testing.T) {
	c, b, _, survivor := twoAccounts(t)
	doomed := begin(t, c.open())
	doomed.set(x, 11)
	doomed.set(y, 19)
	ends := c.setBlocks(survivor, x, 12)
	programtest.Must(t, doomed.bank.Close())
	ends(nil)
	survivor.commits()
	begin(t, b).expect(map[int]int64{x: 12, y: 20})
}

// abandonCommit leaves a commit of x=11 flushed and unconfirmed, with its attachment closed.
func (c *cluster) abandonCommit() {
	c.t.Helper()
	doomed := begin(c.t, c.open())
	c.process("standby").Stop()
	doomed.set(x, 11)
	ctx, cancel := context.WithCancel(patient(c.t))
	result := c.commitUnconfirmed(ctx, doomed)
	cancel()
	if err := <-result; !errors.Is(err, pipeline.ErrOutcomeUnknown) {
		c.t.Fatalf("the commit gave %v", err)
	}
	programtest.Must(c.t, doomed.bank.Close())
}

func TestTransactionInDoubtCommitsOnceItsRecordIsConfirmed(t *testing.T) {
	c, b, _, survivor := twoAccounts(t)
	c.abandonCommit()
	c.await("a transaction in doubt", func() bool { return inspect.Of(b.array).InDoubt == 1 })
	ends := c.setBlocks(survivor, x, 12)
	begin(t, b).reads(x, 10)
	c.process("standby").Continue()
	ends(errConflict)
	begin(t, b).reads(x, 11)
}

func TestRecoveredCommitIsNotSeenUntilItIsConfirmed(t *testing.T) {
	c, b, _, _ := twoAccounts(t)
	c.abandonCommit()
	programtest.Must(t, b.Close())
	c.killAll()

	b = c.open()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.newSession(ended); !b.First() || !errors.Is(err, syncrep.ErrNotConfirmed) {
		t.Fatalf("with no standby, a session gave %v; First is %v", err, b.First())
	}
	c.start("sender", "standby")
	begin(t, b).expect(map[int]int64{x: 11, y: 20})
}

func TestTransactionThatIsTooLongForARecordCanAbort(t *testing.T) {
	_, b, t1, _ := twoAccounts(t)
	for account := range maxAccounts {
		t1.set(account, math.MaxInt64)
	}
	if err := t1.commit(patient(t)); !errors.Is(err, errTooLong) {
		t.Fatalf("the commit gave %v", err)
	}
	t1.aborts()
	begin(t, b).expect(map[int]int64{x: 10, y: 20})
}
