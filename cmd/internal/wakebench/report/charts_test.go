package report

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

func TestUnmeasuredFigureIsLeftOutOfItsChart(t *testing.T) {
	for _, clients := range [][]int{{8}, {8, 16}} { // bars, and lines
		f := result.NewFile("test")
		for _, n := range clients {
			c := result.Case{Workload: result.Commit, Mode: result.Doorbell, Via: result.ViaCall, Clients: n}
			f.Add(c, result.Figures{OpsPerSec: 1, LeaderNSPerWaiter: 1, CPUUSPerOp: 1, Latency: result.Latency{P99: 1},
				GroupFigures: &result.GroupFigures{GroupedFraction: 1}})
			c.Via = result.ViaGroup
			f.Add(c, result.Figures{OpsPerSec: 1})
		}
		charts := chartTexts(t, page(t, Input{"r.json", f}))
		if len(charts) != 6 {
			t.Errorf("charts: %q", charts)
		}
		for i, chart := range charts {
			if !strings.Contains(chart, "doorbell, call") || strings.Contains(chart, "doorbell, group") != (i == 0) {
				t.Errorf("only the first chart should have both routes: %s", chart)
			}
		}
	}
}

func TestEachAxisOfASurveyHasItsChartAndThePageOpensWithTheConclusion(t *testing.T) {
	f := &result.File{Env: result.Env{CPUs: 4}, Invocations: []result.Invocation{{Load: result.Load{OtherCPUs: 1, Busy: true}}}}
	for _, size := range [][3]int{{1, 512, 8}, {2, 512, 8}, {4, 512, 8}, {4, 1, 1}, {4, 8, 8}, {4, 64, 8}, {4, 512, 1}, {4, 512, 64}, {4, 64, 64}} {
		for _, mode := range []string{result.PerWaiter, result.DoorbellFutex} {
			f.Add(result.Case{Workload: result.Commit, Mode: mode, CPUs: size[0], Clients: size[1], Procs: size[2]}, result.Figures{OpsPerSec: 1})
		}
	}
	html := page(t, Input{"survey.json", f})
	want := []string{
		`\|512 clients, 8 worker processes\|CPUs\|1\|2\|4\|`,
		`\|4 CPUs, 8 worker processes or one for each client\|clients\|1\|8\|64\|512\|`,
		`\|4 CPUs, 512 clients\|worker processes\|1\|8\|64\|`,
		`\|4 CPUs, 64 worker processes or one for each client\|clients\|1\|8\|64\|512\|`,
	}
	if got := chartTexts(t, html); !slices.EqualFunc(want, got, func(pattern, chart string) bool { return regexp.MustCompile(pattern).MatchString(chart) }) {
		t.Errorf("charts:\n%s", strings.Join(got, "\n"))
	}
	if !regexp.MustCompile(`(?s)machine was busy.*One wake for each process.*<dt>Machine.*<dt>doorbell-futex</dt>.*<svg`).MatchString(html) || strings.Contains(html, "<dt>batched") {
		t.Error("want the caveat, the conclusion, the machine, the modes that ran and the charts, in that order")
	}
}
