//go:build linux

package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/testing/testenv"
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
	for _, program := range []string{"cc", "git", "iox-roudi", "taskset"} {
		testenv.Program(t, program)
	}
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
	headings := strings.ReplaceAll(strings.ToLower(read(t, realPage)), " ", "-")
	for _, s := range sections {
		if !strings.Contains(headings, "##-"+s.anchor+"\n") {
			t.Errorf("section %s links to #%s, which is no heading", s.name, s.anchor)
		}
	}
}

func TestARunRewritesOnlyItsOwnBlock(t *testing.T) {
	const before = "prose\n<!-- begin idle -->kept<!-- end idle -->\n<!-- begin uncontended -->"
	const after = "<!-- end uncontended -->\nanalysis\n"
	page := writePage(t, "<!-- begin summary --><!-- end summary -->"+before+"stale"+after)
	if status, _, stderr := invoke(t, "-only", "uncontended", "-runs", "1", "-page", page); status != 0 {
		t.Fatal(stderr)
	}
	got := read(t, page)
	if !strings.Contains(got, before) || !strings.HasSuffix(got, after) || strings.Contains(got, "stale") ||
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

func steady(name string, order *[]string, rates ...float64) contender {
	runs := 0
	return contender{name, func(context.Context) (s sample, err error) {
		*order = append(*order, name)
		s.OpsPerSec, s.CPUUSPerOp = rates[runs%len(rates)], 1
		runs++
		return s, nil
	}}
}

func TestABoutAlternatesUntilItsIntervalIsNarrow(t *testing.T) {
	var order []string
	s := &sheet{lab: &lab{options: options{time: time.Hour}}, ctx: t.Context()}
	s.compare("steady", steady("a", &order, 20), steady("b", &order, 10))
	if got := strings.Join(order, ""); got != "abbaabbaabba" {
		t.Errorf("the order was %s", got)
	}
	s.compare("one outlier", steady("a", &order, 20, 20, 90, 20, 20, 20, 20, 20, 20, 20), steady("b", &order, 10))
	s.time = 0
	s.compare("wild", steady("a", &order, 5, 20), steady("b", &order, 10))
	for _, want := range []string{
		"| steady | a: 20/s | b: 10/s | 2.00x (2.00-2.00) | 6 |",
		"| one outlier | a: 20/s | b: 10/s | 2.00x (2.00-2.00) | 8 |",
		"| 1.00x (0.50-2.00) noise | 6 |\n| wild: CPU per operation |",
	} {
		if !strings.Contains(s.markdown(), want) {
			t.Errorf("no %q in:\n%s", want, s.markdown())
		}
	}
}

func TestAVagueComparisonGetsMoreTime(t *testing.T) {
	for spread, wantOver := range map[float64]bool{1.1: true, 2: false} {
		var b comparison
		for i := range 10 {
			b.ours.runs = append(b.ours.runs, sample{Figures: result.Figures{OpsPerSec: []float64{spread, 1 / spread}[i%2]}})
			b.theirs.runs = append(b.theirs.runs, sample{Figures: result.Figures{OpsPerSec: 1}})
		}
		o := options{time: time.Hour}
		if over := o.settled(b, rate, usual, time.Now().Add(-2*o.time)); over != wantOver {
			t.Errorf("ratios within %vx of 1, after twice the time: over is %v", spread, over)
		}
		if !o.settled(b, rate, usual, time.Now().Add(-careful.times*o.time)) {
			t.Errorf("ratios within %vx of 1 got more time than a headline", spread)
		}
	}
}

func TestALeadInACostIsTurnedRound(t *testing.T) {
	costing := func(us float64) series { return series{runs: []sample{{Figures: result.Figures{CPUUSPerOp: us}}}} }
	if got := (comparison{ours: costing(1), theirs: costing(4)}).lead(cpuTime).String(); got != "4.00x (1 run)" {
		t.Errorf("a quarter of the cost is %s", got)
	}
}

func TestTheSummaryKeepsOtherSectionsRows(t *testing.T) {
	rows := func(text string) table { return table{[][]string{{text}}} }
	first, second := sections[1], sections[2]
	got := summaryWith(summaryWith(summaryWith("", second, rows("kept")), first, rows("stale")), first, rows("new"))
	if strings.Contains(got, "stale") || !regexp.MustCompile(`(?s)\| new \|.*\| kept \|`).MatchString(got) {
		t.Errorf("the summary became:\n%s", got)
	}
}
