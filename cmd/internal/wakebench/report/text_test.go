package report

import (
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchproc"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

func TestExtensionDecidesTheFormatOrIsRefused(t *testing.T) {
	for _, c := range []struct {
		out                string
		asked, usual, want result.Format
	}{
		{"run.json", "", result.Table, result.JSON},
		{"RUN.HTML", "", result.Table, HTML},
		{"t.txt", "", HTML, result.Table},
		{"c.svg", HTML, HTML, SVG},
		{"t.txt", result.Benchstat, result.Table, result.Benchstat},
		{"run.2", "", result.Table, result.Table},
		{"-", "", HTML, HTML},
		{"x.png", "", HTML, ""},
		{"x.csv", result.Table, HTML, ""},
		{"run.json", result.Benchstat, result.Table, ""},
		{"", "xml", result.Table, ""},
	} {
		if got, err := ChooseFormat(c.out, c.asked, c.usual); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

// benchstatCells counts the cells into which benchstat would sort the runs.
func benchstatCells(t *testing.T, text string) int {
	t.Helper()
	cell, err := new(benchproc.ProjectionParser).Parse(".config,.fullname", nil)
	check(t, err)
	cells := map[benchproc.Key]bool{}
	for lines := benchfmt.NewReader(strings.NewReader(text), "results"); lines.Scan(); {
		line, ok := lines.Result().(*benchfmt.Result)
		if !ok {
			t.Fatalf("%v in\n%s", lines.Result(), text)
		}
		cells[cell.Project(line)] = true
	}
	return len(cells)
}

func TestBenchstatDoesNotPoolUnlikeRuns(t *testing.T) {
	input := func(change func(*result.File)) Input {
		in := commits("m", 1, 0, 8)
		in.File.Env.CPUs, in.File.Env.GOMAXPROCS, in.File.Results[0].CPUs = 2, 2, 2
		change(in.File)
		return in
	}
	usual := input(func(*result.File) {})
	text := func(inputs ...Input) string {
		var b strings.Builder
		check(t, writeText(&b, result.Benchstat, combine(inputs)))
		return b.String()
	}
	for name, other := range map[string]Input{
		"fewer cores":        input(func(f *result.File) { f.Env.CPUs, f.Results[0].CPUs = 1, 1 }),
		"confined":           input(func(f *result.File) { f.Results[0].CPUs = 1 }),
		"another GOMAXPROCS": input(func(f *result.File) { f.Env.GOMAXPROCS = 8 }),
		"an older file":      input(func(f *result.File) { f.Env.GOMAXPROCS = 0 }),
	} {
		if joined, oneByOne := text(usual, other), text(usual)+text(other); benchstatCells(t, joined) != 2 || benchstatCells(t, oneByOne) != 2 {
			t.Errorf("%s: pooled in\n%s\nor in\n%s", name, joined, oneByOne)
		}
	}
	newer := input(func(f *result.File) { f.Env.Version = "newer" })
	newer.Name = "x\nBenchmarkForged 1 1 ns/op"
	if joined := text(usual, newer); benchstatCells(t, joined) != 2 {
		t.Errorf("a before and an after are not two cells in\n%s", joined)
	}
	if benchstatCells(t, text(usual)+text(newer)) != 1 {
		t.Error("two builds cannot be compared")
	}
}
