//go:build linux

package synccommit

import (
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/primitive"
)

func run(t *testing.T, change func(*wakebench.Options)) []result.Result {
	t.Helper()
	opts := wakebench.Options{
		Modes: []string{"doorbell-futex"}, Variants: []string{"all"}, Clients: []int{16}, Procs: []int{2}, Runs: 1,
		Settings: wakebench.Settings{Transactions: 500, Watchdog: patience, Standbys: 1, StandbyNames: "*", Level: "flush"},
	}
	change(&opts)
	plan, err := wakebench.NewPlan(Workload{}, opts)
	must(t, err)
	file := result.NewFile("test")
	must(t, plan.Run(t.Context(), wakebench.Outputs{Results: file, Progress: io.Discard}))
	return file.Results
}

func TestVariantsReachEveryProcess(t *testing.T) {
	results := run(t, func(o *wakebench.Options) { o.Variants = slices.Sorted(maps.Keys(variants)) })
	for _, r := range results {
		// A worker that missed the switch would use the watermark.
		if variants[r.Variant]&primitive.Watermark == 0 && (r.FastPathFraction != 0 || r.ClientLocksPerOp == 0) {
			t.Errorf("%s: %+v", r.Variant, *r.SyncRepFigures)
		}
		if r.SenderLocksPerOp <= 0 || r.GroupSizeMean < 1 {
			t.Errorf("%s: %+v in groups of %v", r.Variant, *r.SyncRepFigures, r.GroupSizeMean)
		}
	}
	if len(results) != len(variants) {
		t.Errorf("%d results", len(results))
	}
}

func TestQuorumOfThreeInEveryModeAndRoute(t *testing.T) {
	results := run(t, func(o *wakebench.Options) {
		o.Modes, o.Vias, o.Standbys, o.StandbyNames = nil, Workload{}.Traits().Routes, 3, "ANY 2 (s1, s2, s3)"
	})
	for _, r := range results {
		if r.Completed < 500 || r.WakeLatency.Max <= 0 {
			t.Errorf("%s via %s: %d commits, wake latency %+v", r.Mode, r.Via, r.Completed, r.WakeLatency)
		}
	}
}

func TestEveryLevelOnARealLog(t *testing.T) {
	for level := range levels {
		dir := t.TempDir()
		for _, r := range run(t, func(o *wakebench.Options) { o.Level, o.WAL, o.Procs, o.Transactions = level, dir, []int{0, 2}, 100 }) {
			if r.FlushMeasuredUS <= 0 {
				t.Errorf("%s: no flush was measured", level)
			}
		}
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Errorf("%s: left behind %v, %v", level, left, err)
		}
	}
}

func TestSettingThatWouldWaitForEverIsRefused(t *testing.T) {
	for names, cause := range map[string]string{
		"ANY 2 (*)":             "cannot be satisfied",
		"s2":                    "cannot be satisfied",
		"65 (*)":                "at most 64",
		strings.Repeat("s", 64): "limit is 63",
	} {
		if _, err := (Workload{}).Size(testSpec(1, 1, names)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v; want %q", names, err, cause)
		}
	}
}

func TestWakeLatencyStartsAtTheReplyThatMadeTheQuorum(t *testing.T) {
	r := newRig(t, testSpec(1, 0, ""))
	r.ledger.opened.Store(3)
	for i, at := range []int64{30, 10, 20} {
		a := &r.ledger.accounts[i]
		a.listed.Store(true)
		a.stamp(100, 1)
		a.stamp(200, at)
		a.stamp(200, 98)
		a.stamp(300, 99)
	}
	if at, _, known := r.ledger.quorumAt(150, 2); at != 20 || !known {
		t.Errorf("got %d, %v; want 20", at, known)
	}
	for pos := range uint64(keptReplies) {
		r.ledger.accounts[0].stamp(400+pos, 100)
	}
	if at, _, known := r.ledger.quorumAt(150, 3); known {
		t.Errorf("got %d from a reply that is forgotten", at)
	}
}
