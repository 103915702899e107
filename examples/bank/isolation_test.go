//go:build linux

package main

// The anomalies, and the shape of each case, follow the list in Martin Kleppmann's Hermitage.

import (
	"path/filepath"
	"testing"
)

// Accounts x and y begin with 10 and 20, and z does not exist.
const x, y, z = 0, 1, 2

// twoAccounts returns two transactions that have their snapshots.
func twoAccounts(t *testing.T) (c *cluster, b *bank, first, second transaction) {
	c = startCluster(t)
	writeLog(t, filepath.Join(c.dir, logFile), "v1 1 0=10 1=20")
	c.start("leader", "sender", "standby")
	b = c.open()
	return c, b, begin(t, b), begin(t, b)
}

func TestG0WriteCyclesArePrevented(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	t1.set(x, 11)
	ends := c.setBlocks(t2, x, 12)
	t1.set(y, 21)
	t1.commits()
	ends(errConflict)
	t2.aborts()
	begin(t, b).expect(map[int]int64{x: 11, y: 21})
}

func TestG1aAbortedReadsArePrevented(t *testing.T) {
	_, b, t1, t2 := twoAccounts(t)
	t1.set(x, 101)
	t2.reads(x, 10)
	t1.aborts()
	t2.reads(x, 10)
	begin(t, b).reads(x, 10)
}

func TestG1bIntermediateReadsArePrevented(t *testing.T) {
	_, b, t1, t2 := twoAccounts(t)
	t1.set(x, 101)
	t1.reads(x, 101)
	t2.reads(x, 10)
	t1.set(x, 11)
	t1.commits()
	t2.reads(x, 10)
	begin(t, b).reads(x, 11)
}

func TestG1cCircularInformationFlowIsPrevented(t *testing.T) {
	_, b, t1, t2 := twoAccounts(t)
	t1.set(x, 11)
	t2.set(y, 22)
	t1.reads(y, 20)
	t2.reads(x, 10)
	t1.commits()
	t2.commits()
	begin(t, b).expect(map[int]int64{x: 11, y: 22})
}

// Under snapshot isolation the second writer must begin again before it can overwrite the first.
func TestOTVObservedTransactionDoesNotVanish(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	t1.set(x, 11)
	t1.set(y, 19)
	ends := c.setBlocks(t2, x, 12)
	t1.commits()
	ends(errConflict)
	t2.aborts()
	t2, t3 := begin(t, b), begin(t, b)
	t2.set(x, 12)
	t3.reads(x, 11)
	t2.set(y, 18)
	t3.reads(y, 19)
	t2.commits()
	t3.expect(map[int]int64{x: 11, y: 19})
}

func TestPMPPredicateManyPrecedersIsPrevented(t *testing.T) {
	t.Run("read", func(t *testing.T) {
		_, b, t1, t2 := twoAccounts(t)
		before := t1.where(func(balance int64) bool { return balance == 30 })
		t2.set(z, 30)
		t2.commits()
		if after := t1.where(func(balance int64) bool { return balance%3 == 0 }); len(before)+len(after) != 0 {
			t.Errorf("the predicates found %v and then %v", before, after)
		}
		begin(t, b).reads(z, 30)
	})
	t.Run("write", func(t *testing.T) {
		c, _, t1, t2 := twoAccounts(t)
		t1.set(x, 20)
		t1.set(y, 30)
		if found := t2.where(func(balance int64) bool { return balance == 20 }); len(found) != 1 || found[y] != 20 {
			t.Fatalf("the predicate found %v", found)
		}
		ends := c.setBlocks(t2, y, 0)
		t1.commits()
		ends(errConflict)
	})
}

func TestP4LostUpdateIsPrevented(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	t1.reads(x, 10)
	t2.reads(x, 10)
	t1.set(x, 10+1)
	ends := c.setBlocks(t2, x, 10+2)
	t1.commits()
	ends(errConflict)
	t2.aborts()
	begin(t, b).reads(x, 11)
}

func TestGSingleReadSkewIsPrevented(t *testing.T) {
	_, _, t1, t2 := twoAccounts(t)
	t1.reads(x, 10)
	t2.set(x, 12)
	t2.set(y, 18)
	t2.commits()
	t1.reads(y, 20)
	if found := t1.where(func(balance int64) bool { return balance%3 == 0 }); len(found) != 0 {
		t.Errorf("the predicate found %v", found)
	}
	t1.setConflicts(y, 0)
}

func TestG2ItemWriteSkewIsAllowed(t *testing.T) {
	_, b, t1, t2 := twoAccounts(t)
	t1.expect(map[int]int64{x: 10, y: 20})
	t2.expect(map[int]int64{x: 10, y: 20})
	t1.set(x, 10-30)
	t2.set(y, 20-30)
	t1.commits()
	t2.commits()
	begin(t, b).expect(map[int]int64{x: -20, y: -10})
}

func TestSecondWriterGoesOnIfTheFirstAborts(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	t1.set(x, 11)
	ends := c.setBlocks(t2, x, 12)
	t1.aborts()
	ends(nil)
	t2.commits()
	begin(t, b).reads(x, 12)
}

func TestWritersThatWouldDeadlockDoNot(t *testing.T) {
	c, b, t1, t2 := twoAccounts(t)
	t1.set(x, 11)
	t2.set(y, 22)
	ends := c.setBlocks(t2, x, 12)
	t1.setConflicts(y, 21)
	t1.aborts()
	ends(nil)
	t2.commits()
	begin(t, b).expect(map[int]int64{x: 12, y: 22})
}
