//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/syncrep"
)

// A witness checks snapshots against the standby's copy of the log.
type witness struct {
	*session
	standbyLog string
	scanned    int64
	confirmed  map[procarray.ID]record
	states     map[audit]bool // the different ones that it has seen
}

func (c *cluster) witness(b *bank) *witness {
	return &witness{begin(c.t, b).session, filepath.Join(c.dir, standbyFile), 0, map[procarray.ID]record{}, map[audit]bool{}}
}

// check fails if a new snapshot has a wrong total, or a version that the standby has not confirmed.
func (w *witness) check(ctx context.Context) error {
	a, err := w.audit(ctx)
	if err != nil {
		return err
	}
	end := int64(w.bank.primary.Position(syncrep.Flush))
	if err := journal.ReadRange(w.standbyLog, w.scanned, end, func(text string) {
		r, _ := parseRecord(text) // a bad one confirms nothing
		w.confirmed[r.id] = r
	}); err != nil {
		return err
	}
	w.scanned, w.states[a] = end, true
	for account, creator := range a.creators[:accounts] {
		if !strings.Contains(w.confirmed[creator].String()+" ", fmt.Sprintf(" %d=%d ", account, a.balances[account])) {
			return fmt.Errorf("a snapshot saw %d=%d from transaction %d, which is not confirmed", account, a.balances[account], creator)
		}
	}
	return nil
}

// watch checks one snapshot after another, until stop is called.
func (w *witness) watch(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(200 * time.Microsecond) { // which leaves the tellers a processor
			if err := w.check(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// replayLog fails unless a log has every acknowledged commit, and each record keeps the total. So it also
// finds a transfer that began from a balance which the log does not have.
func replayLog(path string, acknowledged []string) (balances [maxAccounts]int64, bad error) {
	logged := map[string]bool{}
	if err := readLog(path, func(r record) {
		logged[r.String()] = true
		var total int64
		for _, w := range r.writes {
			balances[w.account] = w.balance
		}
		for _, balance := range balances {
			total += balance
		}
		if total != accounts*openingBalance && bad == nil {
			bad = fmt.Errorf("after %q the log's total is %d", r, total)
		}
	}); err != nil {
		return balances, err
	}
	for _, text := range acknowledged {
		if !logged[text] {
			return balances, fmt.Errorf("%q was acknowledged, and is not in %s", text, path)
		}
	}
	return balances, bad
}

// awaitCommits returns once every teller has had n more commits acknowledged.
func (c *cluster) awaitCommits(n int) {
	c.t.Helper()
	want := map[*programtest.Program]int{}
	for i, p := range c.processes {
		if c.roles[i] == "teller" {
			want[p] = strings.Count(p.Stdout.String(), "\n") + n
		}
	}
	for p, lines := range want {
		p.AwaitLines(lines)
	}
}

// checkRecovery needs every process dead.
func (c *cluster) checkRecovery() {
	c.t.Helper()
	_, err := replayLog(filepath.Join(c.dir, standbyFile), c.acknowledged)
	programtest.Must(c.t, err)
	want, err := replayLog(filepath.Join(c.dir, logFile), c.acknowledged)
	programtest.Must(c.t, err)
	b := c.open()
	c.start("sender", "standby")
	a, err := begin(c.t, b).audit(patient(c.t))
	if programtest.Must(c.t, err); !b.First() || a.balances != want {
		c.t.Fatalf("recovered %v, and the log has %v; First is %v", a.balances, want, b.First())
	}
	programtest.Must(c.t, b.Close())
	c.killAll()
}

// Each round kills every process twice, under load, and then all of them at once. Between any two
// kills every teller must commit.
func TestKillsLoseNoCommitAndShowNoWrongSnapshot(t *testing.T) {
	const rounds, commitsBetweenKills = 3, 30
	c, kills, states := startCluster(t), 0, 0
	for range rounds {
		c.start(staff...)
		b := c.open()
		w := c.witness(b)
		stop := w.watch(t)
		for i := range 2 * len(staff) {
			c.awaitCommits(commitsBetweenKills)
			c.replace(i % len(staff))
			kills++
		}
		c.awaitCommits(commitsBetweenKills)
		stop()
		states += len(w.states)
		programtest.Must(t, b.Close()) // or the run would not end
		c.killAll()
		c.checkRecovery()
	}
	t.Logf("%d kills, %d acknowledged commits, %d different snapshots", kills, len(c.acknowledged), states)
	if states < kills {
		t.Errorf("the witness saw only %d different snapshots", states)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error that says %q", err, says)
	}
}

func TestChecksNoticeAWrongTotal(t *testing.T) {
	c := startQuiet(t)
	b := c.open()
	tx := begin(t, b)
	tx.set(x, openingBalance+1)
	tx.commits()
	expectError(t, c.witness(b).check(patient(t)), "hold 2001")
	_, err := replayLog(b.logPath, nil)
	expectError(t, err, "total is 2001")
}

func TestChecksNoticeACommitThatIsSeenBeforeItIsConfirmed(t *testing.T) {
	c := startQuiet(t)
	b := c.open()
	tx, w := begin(t, b), c.witness(b)
	programtest.Must(t, tx.transfer(patient(t), x, y, 1))
	programtest.Must(t, w.check(patient(t)))
	programtest.Must(t, tx.proc.Commit(patient(t)))
	expectError(t, w.check(patient(t)), "not confirmed")
}

func TestChecksNoticeALostCommit(t *testing.T) {
	b := startQuiet(t).open()
	tx := begin(t, b)
	programtest.Must(t, tx.transfer(patient(t), x, y, 1))
	acknowledged := []string{tx.own.String()}
	tx.commits()
	_, err := replayLog(b.logPath, acknowledged)
	programtest.Must(t, err)
	programtest.Must(t, os.Truncate(b.logPath, int64(b.flushed.Position())-1))
	_, err = replayLog(b.logPath, acknowledged)
	expectError(t, err, "was acknowledged")
}
