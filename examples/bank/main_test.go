//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/examples/internal/programtest"
)

// asProgram has the processes that the demonstration starts run main too.
const asProgram = "BANK_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	programtest.Main(m, func() {
		os.Setenv(asProgram, "1")
		main()
	})
}

func TestDemonstrationFindsTheTotalAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	demo := programtest.Start(t, "-kills", "3").Exits(0)
	if out := demo.Stdout.String(); strings.Count(out, "  2000 ") != 5 || !strings.Contains(out, "replaying the log") || demo.Stderr.String() != "" {
		t.Errorf("it printed:\n%s%s", out, &demo.Stderr)
	}
	if left, _ := os.ReadDir(temp); len(left) != 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAuditPrintsTheAccounts(t *testing.T) {
	c := startCluster(t, "sender", "standby")
	if out := programtest.Start(t, "-dir", c.dir, "audit").Exits(0).Stdout.String(); !strings.HasPrefix(out, "2000 in all, as of transaction 1: [100 100 ") {
		t.Errorf("it printed %q", out)
	}
}

func expectFailure(t *testing.T, says string, args ...string) {
	t.Helper()
	if got := programtest.Start(t, args...).Exits(1).Stderr.String(); !strings.Contains(got, says) {
		t.Errorf("%q said %q, want %q", args, got, says)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{{"teller"}, {"-dir", dir, "robber"}, {"-dir", dir, "teller", "leader"}} {
		expectFailure(t, "usage", args...)
	}
}

func writeLog(t *testing.T, path string, texts ...string) {
	t.Helper()
	log, err := journal.Open(path)
	programtest.Must(t, err)
	defer log.Close()
	programtest.Must(t, appendToLog(log, texts))
}

// Every later release must read these records.
func TestFormatVersion1StillOpens(t *testing.T) {
	c := startCluster(t)
	writeLog(t, filepath.Join(c.dir, logFile), "v1 1 0=1000 1=1000", "v1 7 0=990 31=10", "v1 7 0=990 31=10", "v1 5 1=1003 2=-3")
	programtest.Tear(t, filepath.Join(c.dir, logFile))
	c.start("leader", "sender", "standby")
	tx := begin(t, c.open())
	tx.expect(map[int]int64{0: 990, 1: 1003, 2: -3, 31: 10})
	if tx.set(0, 990); tx.own.id != 8 {
		t.Errorf("the first new ID is %d", tx.own.id)
	}
}

func TestLogThatCannotBeReplayedIsRefused(t *testing.T) {
	for text, says := range map[string]string{
		"v2 1 0=5": "not a record of format v1", "hello": "not a record", "v1 0 0=5": "bad ID", "v1 2 32=5": "bad write", "v1 2 -1=5": "bad write", "v1 2 3": "bad write",
	} {
		dir := t.TempDir()
		writeLog(t, filepath.Join(dir, logFile), text)
		expectFailure(t, says, "-dir", dir, "teller")
	}
}

func TestSecondStandbyIsRefused(t *testing.T) {
	c := startCluster(t, "sender", "standby")
	begin(t, c.open()) // so the first has its lock
	expectFailure(t, "another standby", "-dir", c.dir, "standby")
}

func TestStandbyThatIsAheadIsRefused(t *testing.T) {
	c := startCluster(t)
	writeLog(t, filepath.Join(c.dir, standbyFile), "v1 1 0=2000", "v1 2 0=1999 1=1")
	writeLog(t, filepath.Join(c.dir, logFile), "v1 1 0=2000")
	c.start("standby")
	expectFailure(t, "copy its log", "-dir", c.dir, "sender")
}
