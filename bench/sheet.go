//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/internal/wakebench/report"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

// A sheet is what one section found.
type sheet struct {
	charts  []chart
	tables  []*table
	targets [][]string
	met     int
}

type chart struct {
	file, alt string
	svg       []byte
}

type table struct{ rows [][]string }

func (s *sheet) table(header ...string) *table {
	t := &table{[][]string{header, slices.Repeat([]string{"---"}, len(header))}}
	s.tables = append(s.tables, t)
	return t
}

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) String() string {
	var b strings.Builder
	for _, row := range t.rows {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	return b.String()
}

// compare adds a table with a row for each series: the first figure, its ratio
// to the baseline's, and the other figures.
func (s *sheet) compare(label string, all []series, baseline series, first figure, others ...figure) {
	header := []string{label, first.name, "against " + baseline.name}
	for _, f := range others {
		header = append(header, f.name)
	}
	t := s.table(append(header, "runs")...)
	for _, r := range all {
		t.row(slices.Concat([]string{r.name}, r.against(baseline, first), r.show(others...), []string{r.count()})...)
	}
}

// lead is compare with each ratio turned round: the first series against the row's.
func (s *sheet) lead(label string, all []series, first figure, others ...figure) {
	header := []string{label, first.name, all[0].name + " against it"}
	for _, f := range others {
		header = append(header, f.name)
	}
	t := s.table(append(header, "runs")...)
	for i, r := range all {
		shown := "-"
		if i > 0 {
			_, shown = ratio(all[0], r, first)
		}
		t.row(slices.Concat([]string{r.name}, r.show(first), []string{shown}, r.show(others...), []string{r.count()})...)
	}
}

// A goal is a target for a median or a ratio of medians. NaN meets none.
type goal struct {
	text  string
	holds func(float64) bool
}

func atLeast(x float64) goal {
	return goal{fmt.Sprintf("at least %gx", x), func(v float64) bool { return v >= x }}
}

func atMost(x float64) goal {
	return goal{fmt.Sprintf("at most %gx", x), func(v float64) bool { return v <= x }}
}

func under(limit float64, f figure) goal {
	return goal{"under " + f.format(limit), func(v float64) bool { return v < limit }}
}

var (
	ahead = goal{"above 1x", func(v float64) bool { return v > 1 }}
	// level is "no slower", with the allowance that the other close targets have.
	level = goal{"level: at least 0.95x", atLeast(0.95).holds}
)

func (s *sheet) target(what string, value float64, shown string, g goal) {
	verdict := "**missed**"
	if g.holds(value) {
		verdict = "met"
		s.met++
	}
	s.targets = append(s.targets, []string{what, shown, g.text, verdict})
}

// wantRatio sets a target for ours divided by theirs. where may be empty.
func (s *sheet) wantRatio(where string, ours, theirs series, f figure, g goal) {
	value, shown := ratio(ours, theirs, f)
	s.target(subject(where, f, ours.name+" against "+theirs.name), value, shown, g)
}

// wantValue sets a target for a median.
func (s *sheet) wantValue(where string, ours series, f figure, g goal) {
	value := ours.median(f)
	s.target(subject(where, f, ours.name), value, f.format(value), g)
}

func subject(where string, f figure, who string) string {
	if where != "" {
		who += ", " + where
	}
	return f.name + ": " + who
}

func (s *sheet) score() string {
	if len(s.targets) == 0 {
		return "no targets"
	}
	return fmt.Sprintf("%d of %d targets met", s.met, len(s.targets))
}

func (s *sheet) chart(file, alt string, draw func(io.Writer) error) error {
	var svg bytes.Buffer
	if err := draw(&svg); err != nil {
		return err
	}
	s.charts = append(s.charts, chart{file, alt, svg.Bytes()})
	return nil
}

// bars charts a figure of each series, and colours those that are ours.
func (s *sheet) bars(file, title string, f figure, all []series, ours ...series) error {
	c := report.BarChart{Title: title, Subtitle: machine(), Format: f.format}
	for _, r := range all {
		values := r.values(f)
		c.Bars = append(c.Bars, report.Bar{
			Label: strings.ReplaceAll(r.name, "`", ""), Value: r.median(f), Low: slices.Min(values), High: slices.Max(values),
			Highlight: slices.ContainsFunc(ours, func(o series) bool { return o.name == r.name }),
		})
	}
	return s.chart(file, title, c.WriteSVG)
}

// markdown ends with the machine, since sections can be measured apart.
func (s *sheet) markdown() string {
	var b strings.Builder
	for _, c := range s.charts {
		fmt.Fprintf(&b, "![%s](%s)\n\n", c.alt, c.file)
	}
	for _, t := range s.tables {
		fmt.Fprintln(&b, t)
	}
	if len(s.targets) > 0 {
		t := new(sheet).table("target for", "measured", "target", "result")
		t.rows = append(t.rows, s.targets...)
		fmt.Fprintln(&b, t)
	}
	fmt.Fprintf(&b, "Measured on %s.\n", machine())
	return b.String()
}

func machine() string {
	env := result.NewFile("").Env
	cores := strings.TrimSpace(fmt.Sprintf("%d cores, %s", env.CPUs, env.CPU))
	return fmt.Sprintf("%s, Linux %s %s, %s", strings.TrimSuffix(cores, ","), env.Kernel, env.Arch, env.Go)
}
