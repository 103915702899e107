//go:build linux

package main

import (
	"errors"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
)

// updates commits n versions of x, of which the last is n.
func (tx transaction) updates(n int) {
	tx.t.Helper()
	for i := range int64(n) {
		programtest.Must(tx.t, tx.begin(patient(tx.t)))
		tx.set(x, i+1)
		tx.commits()
	}
}

func expectVacuumLeaves(t *testing.T, b *bank, want int) {
	t.Helper()
	programtest.Must(t, b.vacuum(patient(t)))
	if got := b.countVersions(); got != want {
		t.Fatalf("vacuum left %d versions, want %d", got, want)
	}
}

func TestSnapshotKeepsItsVersionsUntilItIsReleased(t *testing.T) {
	_, b, reader, writer := twoAccounts(t)
	writer.updates(3)
	expectVacuumLeaves(t, b, 2+3)
	reader.reads(x, 10)
	reader.proc.ReleaseSnapshot()
	expectVacuumLeaves(t, b, 2)
	programtest.Must(t, reader.begin(patient(t)))
	reader.expect(map[int]int64{x: 3, y: 20})
}

func TestAuditHoldsNoVersionBack(t *testing.T) {
	b := startQuiet(t).open()
	_, err := begin(t, b).audit(patient(t))
	programtest.Must(t, err)
	begin(t, b).updates(3)
	expectVacuumLeaves(t, b, accounts)
}

func TestVacuumKeepsTheVersionThatAnAbortGoesBackTo(t *testing.T) {
	_, b, t1, t2 := twoAccounts(t)
	t2.aborts()
	t1.set(x, 11)
	expectVacuumLeaves(t, b, 3)
	t1.aborts()
	begin(t, b).reads(x, 10)
}

func TestFullRowRefusesWritesUntilVacuumFreesIt(t *testing.T) {
	_, b, reader, writer := twoAccounts(t)
	writer.updates(maxVersions - 1)
	programtest.Must(t, writer.begin(patient(t)))
	if err := writer.write(patient(t), x, 0); !errors.Is(err, errRowFull) {
		t.Fatalf("the write gave %v", err)
	}
	writer.aborts()
	reader.reads(x, 10)
	reader.commits()
	expectVacuumLeaves(t, b, 2)
	writer.updates(1)
}
