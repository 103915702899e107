//go:build linux

package main

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

const realPage = "../docs/performance.md"

func TestMain(m *testing.M) {
	runIfChild()
	os.Exit(m.Run())
}

func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	return run(t.Context(), args, &out, &errs), out.String(), errs.String()
}

func writePage(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEverySectionRunsAndQuickWritesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("starts hundreds of processes")
	}
	testenv.Ring(t)
	testenv.Program(t, "cc")
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each run's children would linger for a second
	before := read(t, realPage)
	page := writePage(t, before)
	for _, s := range sections {
		t.Run(s.name, func(t *testing.T) {
			status, stdout, stderr := invoke(t, "-quick", "-only", s.name, "-page", page, "-wal", t.TempDir())
			if status != 0 || !strings.Contains(stdout, "| --- |") || strings.Contains(stdout, "NaN") {
				t.Errorf("status %d\n%s%s", status, stdout, stderr)
			}
		})
	}
	if files, _ := os.ReadDir(filepath.Dir(page)); len(files) != 1 || read(t, page) != before {
		t.Errorf("a smoke run changed the page or drew a chart: %v", files)
	}
}

func TestThePageHasEverySection(t *testing.T) {
	if err := checkPage(realPage, sections); err != nil {
		t.Error(err)
	}
}

func TestARunRewritesOnlyItsOwnBlock(t *testing.T) {
	const before = "prose\n<!-- begin idle -->kept<!-- end idle -->\n<!-- begin uncontended -->"
	const after = "<!-- end uncontended -->\nanalysis\n"
	page := writePage(t, before+"stale"+after)
	if status, _, stderr := invoke(t, "-only", "uncontended", "-runs", "1", "-page", page); status != 0 {
		t.Fatal(stderr)
	}
	got := read(t, page)
	if !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) || strings.Contains(got, "stale") ||
		!strings.Contains(got, "x/sync") || !strings.Contains(got, machine()) {
		t.Errorf("the page became:\n%s", got)
	}
}

func TestBadUsageIsRefusedBeforeAnyRun(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	idleIn := func(text string) []string { return []string{"-only", "idle", "-page", writePage(t, text)} }
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"-only", "commit,nope"}, `"nope" is unknown`},
		{[]string{"commit"}, "-only"},
		{[]string{"-runs", "-1"}, "out of range"},
		{[]string{"-wal", absent}, "-wal"},
		{[]string{"-page", absent}, "-page"},
		{idleIn("no markers"), "begin idle"},
		{idleIn("<!-- end idle --><!-- begin idle -->"), "begin idle"},
		{idleIn("<!-- begin idle --><!-- begin rate --><!-- end rate --><!-- end idle -->"), "begin idle"},
	} {
		if status, _, stderr := invoke(t, c.args...); status != exitUsage || !strings.Contains(stderr, c.want) {
			t.Errorf("%q: status %d, %q; want a refusal with %q", c.args, status, stderr, c.want)
		}
	}
}

func TestVerdictsFollowTheFigures(t *testing.T) {
	at := func(rates ...float64) (s series) {
		for _, rate := range rates {
			s.runs = append(s.runs, sample{Figures: result.Figures{OpsPerSec: rate}})
		}
		return s
	}
	for _, c := range []struct {
		ours, theirs series
		goal         goal
		want         string
	}{
		{at(20, 21, 19, 20), at(10, 10, 10, 10), atLeast(2), "| 2.00x (1.90-2.10) | at least 2x | met |"},
		{at(19, 19, 19, 90), at(10, 10, 10, 10), atLeast(2), "| 1.90x (1.90-9.00) | at least 2x | **missed** |"},
		{at(9, 10, 10, 11), at(9, 10, 10, 11), ahead, "noise | above 1x | **missed** |"},
		{at(1), at(0), atMost(1), "| n/a | at most 1x | **missed** |"},
	} {
		var s sheet
		s.wantRatio("", c.ours, c.theirs, commits, c.goal)
		if got := s.markdown(); !strings.Contains(got, c.want) {
			t.Errorf("want %q in:\n%s", c.want, got)
		}
	}
	if level.holds(math.NaN()) {
		t.Error("NaN met a target")
	}
}

func TestContendersTakeTurns(t *testing.T) {
	var order []string
	logged := func(name string) contender {
		return contender{name, func(context.Context) (sample, error) {
			order = append(order, name)
			return sample{}, nil
		}}
	}
	all, err := new(lab).interleave(t.Context(), 3, logged("a"), logged("b"))
	if err != nil || !slices.Equal(order, strings.Split("abbaab", "")) || all[1].name != "b" || len(all[1].runs) != 3 {
		t.Errorf("order %v, series %v, error %v", order, all, err)
	}
}
