package result

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	tableWidth = 80
	gutter     = "  "
)

// Legend explains the figures and ratios of a sheet to its reader.
const Legend = `Figures are medians over runs. A ratio is the median over pairs of runs that took turns, ` +
	`with its 95% confidence interval. "level" marks no difference beyond 5%, and "noise" one that these runs ` +
	`cannot decide; --settle adds runs.`

// InterruptedNote tells the reader of an interrupted file what that means.
const InterruptedNote = "Interrupted: only the runs that finished are shown."

func (f *File) writeTable(w io.Writer) error {
	var b strings.Builder
	writeWrapped(&b, f.Env.Describe())
	for _, s := range f.Sheets() {
		b.WriteString("\n")
		writeWrapped(&b, Printable(s.Workload)+": "+s.Describe())
		for _, panel := range s.Panels() {
			for _, columns := range fit(s.Labels(), panel.Columns) {
				b.WriteString("\n")
				s.writeColumns(&b, columns)
			}
		}
	}
	b.WriteString("\n")
	if len(f.Results) == 0 {
		writeWrapped(&b, "No run finished.")
	} else {
		writeWrapped(&b, Legend)
	}
	if f.Interrupted {
		writeWrapped(&b, InterruptedNote)
	}
	for _, note := range f.Notes {
		writeWrapped(&b, "Note: "+Printable(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// fit deals columns out to as many tables as the width requires, each of
// which begins with labels.
func fit(labels Column, columns []Column) [][]Column {
	var tables [][]Column
	used := tableWidth
	for _, c := range columns {
		need := len(gutter) + c.width()
		if used+need > tableWidth {
			tables, used = append(tables, []Column{labels}), labels.width()
		}
		last := len(tables) - 1
		tables[last], used = append(tables[last], c), used+need
	}
	return tables
}

func (c Column) width() int {
	width := max(utf8.RuneCountInString(c.Above), utf8.RuneCountInString(c.Heading))
	for _, cell := range c.Cells {
		width = max(width, utf8.RuneCountInString(cell))
	}
	return width
}

func (s Sheet) writeColumns(b *strings.Builder, columns []Column) {
	widths := make([]int, len(columns))
	for i, c := range columns {
		widths[i] = c.width()
		if c.Text {
			widths[i] = -widths[i]
		}
	}
	line := func(cell func(Column) string) {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = fmt.Sprintf("%*s", widths[i], cell(c))
		}
		b.WriteString(strings.TrimRight(strings.Join(cells, gutter), " ") + "\n")
	}
	if slices.ContainsFunc(columns, func(c Column) bool { return c.Above != "" }) {
		line(func(c Column) string { return c.Above })
	}
	line(func(c Column) string { return c.Heading })
	var block string
	for row, r := range s.Results {
		if next := s.Block(r); next != block {
			block = next
			writeWrapped(b, "-- "+block)
		}
		line(func(c Column) string { return c.Cells[row] })
	}
}

// writeWrapped writes text as a paragraph, broken at spaces.
func writeWrapped(b *strings.Builder, text string) {
	used := 0
	for word := range strings.FieldsSeq(text) {
		length := utf8.RuneCountInString(word)
		switch {
		case used == 0:
		case used+1+length > tableWidth:
			b.WriteString("\n")
			used = 0
		default:
			b.WriteString(" ")
			used++
		}
		b.WriteString(word)
		used += length
	}
	b.WriteString("\n")
}
