//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A sheet runs one section's contenders, and holds what they found. After a failure it
// runs nothing more, and its series are empty.
type sheet struct {
	*lab
	ctx context.Context
	err error

	charts    []chart
	tables    []*table
	leads     *table // one of tables, once there is a row for it
	headlines table  // rows for the page's first table
}

type chart struct {
	file, alt string
	svg       []byte
}

// ok records the first failure, and reports whether there has been none.
func (s *sheet) ok(err error) bool {
	s.err = cmp.Or(s.err, err)
	return s.err == nil
}

func (s *sheet) takeTurns(where string, contenders []contender, more func([]series) bool) []series {
	if s.err == nil {
		all, err := takeTurns(s.ctx, contenders, more)
		if err == nil {
			return all
		}
		s.err = fmt.Errorf("%s: %w", where, err)
	}
	return make([]series, len(contenders))
}

// repeat is for figures that need no ratio.
func (s *sheet) repeat(where string, runs int, contenders ...contender) []series {
	return s.takeTurns(where, contenders, func(all []series) bool { return len(all[0].runs) < cmp.Or(s.runs, runs) })
}

// runPairs goes on until the lead in f has a narrow interval, or the time is up.
func (s *sheet) runPairs(where string, ours, theirs contender, f figure, e effort) comparison {
	began := time.Now()
	all := s.takeTurns(where, []contender{ours, theirs}, func(all []series) bool {
		return !s.settled(comparison{ours: all[0], theirs: all[1]}, f, e, began)
	})
	return comparison{where, f.is(rate), all[0], all[1]}
}

// compare adds a row of rates, and one for each further figure.
func (s *sheet) compare(where string, ours, theirs contender, further ...figure) {
	s.show(s.runPairs(where, ours, theirs, rate, usual), append([]figure{rate}, further...)...)
}

// headline is compare, but the rates go in the page's first table.
func (s *sheet) headline(where string, ours, theirs contender, further ...figure) {
	s.showFirst(s.runPairs(where, ours, theirs, rate, careful), further...)
}

// showFirst is show, with a row of rates in the page's first table.
func (s *sheet) showFirst(b comparison, further ...figure) {
	s.headlines.row(b.cells(rate)...)
	s.show(b, further...)
}

var leadHeader = []string{"case", "ours", "against", "lead", "pairs"}

// show adds a row for each figure, and one of CPU time if the rates decide nothing.
func (s *sheet) show(b comparison, figures ...figure) {
	if b.onRate && b.lead(rate).Undecided() && b.lead(cpuTime).Pairs > 1 && !slices.ContainsFunc(figures, cpuTime.is) {
		figures = append(figures, cpuTime)
	}
	for _, f := range figures {
		if s.leads == nil {
			s.leads = s.table(leadHeader...)
		}
		s.leads.row(b.cells(f)...)
	}
}

func (b comparison) cells(f figure) []string {
	where := b.where
	if !f.is(rate) {
		where += ": " + f.name
	}
	side := func(s series) string { return s.name + ": " + f.format(s.median(f)) }
	return []string{where, side(b.ours), side(b.theirs), b.lead(f).String(), strconv.Itoa(len(b.ours.runs))}
}

// list adds a table of medians, with a row for each series.
func (s *sheet) list(label string, all []series, figures ...figure) {
	header := []string{label}
	for _, f := range figures {
		header = append(header, f.name)
	}
	t := s.table(append(header, "runs")...)
	for _, r := range all {
		t.row(slices.Concat([]string{r.name}, r.show(figures...), []string{r.count()})...)
	}
}

type table struct{ rows [][]string }

func newTable(header ...string) *table {
	return &table{[][]string{header, slices.Repeat([]string{"---"}, len(header))}}
}

func (s *sheet) table(header ...string) *table {
	s.tables = append(s.tables, newTable(header...))
	return s.tables[len(s.tables)-1]
}

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) String() string {
	var b strings.Builder
	for _, row := range t.rows {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	return b.String()
}

func (s *sheet) chart(file, alt string, draw func(io.Writer) error) {
	var svg bytes.Buffer
	if s.err == nil && s.ok(draw(&svg)) {
		s.charts = append(s.charts, chart{file, alt, svg.Bytes()})
	}
}

func (s *sheet) headlinesAlone() string {
	if len(s.headlines.rows) == 0 {
		return ""
	}
	return newTable(leadHeader...).String() + s.headlines.String() + "\n"
}

// markdown leaves out the headlines.
func (s *sheet) markdown() string {
	var b strings.Builder
	for _, c := range s.charts {
		fmt.Fprintf(&b, "![%s](%s)\n\n", c.alt, c.file)
	}
	for _, t := range s.tables {
		fmt.Fprintln(&b, t)
	}
	return b.String()
}

func machine() string {
	env := result.NewFile("").Env
	cores := strings.TrimSpace(fmt.Sprintf("%d cores, %s", env.CPUs, env.CPU))
	return fmt.Sprintf("%s, Linux %s %s, %s", strings.TrimSuffix(cores, ","), env.Kernel, env.Arch, env.Go)
}
