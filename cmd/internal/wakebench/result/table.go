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

// Legend explains the file's figures and ratios to its reader.
func (f *File) Legend() string {
	legend := `Figures are medians over runs. A ratio is the median over pairs of runs that took turns, ` +
		`with its 95% confidence interval. For a latency, below 1x is better. "level" marks no difference beyond 5%, ` +
		`and "noise" one that these runs cannot decide; more runs may.`
	if slices.ContainsFunc(f.Results, func(r Result) bool { return summedRSS(r.Figures) > 0 }) {
		legend += ` "summed RSS" counts a shared page in every process, so it overstates memory.`
	}
	return legend
}

func (f *File) writeTable(w io.Writer) error {
	var b strings.Builder
	writeWrapped(&b, f.Env.Describe())
	for _, in := range f.Invocations {
		writeWrapped(&b, in.Describe())
		writeWrapped(&b, "$ "+Printable(in.Command))
	}
	for _, s := range f.Sheets() {
		b.WriteString("\n")
		writeWrapped(&b, s.heading())
		for _, panel := range s.Panels() {
			for _, columns := range fit(s.Labels(panel), panel.Columns) {
				b.WriteString("\n")
				s.writeColumns(&b, panel.Rows, columns)
			}
		}
	}
	b.WriteString("\n")
	if len(f.Results) == 0 {
		writeWrapped(&b, "No run finished.")
	} else {
		writeWrapped(&b, f.Legend())
	}
	for _, note := range f.Notes {
		writeWrapped(&b, "Note: "+Printable(note))
	}
	b.WriteString(f.Conclusion())
	_, err := io.WriteString(w, b.String())
	return err
}

func (s Sheet) heading() string { return Printable(s.Workload) + ": " + s.Describe() }

// Conclusion returns every sheet's conclusion and then the caveats, for a terminal.
// Each paragraph follows an empty line.
func (f *File) Conclusion() string {
	var b strings.Builder
	paragraph := func(text string) {
		b.WriteString("\n")
		writeWrapped(&b, text)
	}
	sheets := f.Sheets()
	for _, s := range sheets {
		if len(sheets) > 1 {
			paragraph("-- " + s.heading())
		}
		for _, finding := range s.Conclusion() {
			paragraph(finding.String())
		}
	}
	for _, caveat := range f.Caveats() {
		paragraph(caveat)
	}
	return b.String()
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

func (s Sheet) writeColumns(b *strings.Builder, rows []Result, columns []Column) {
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
	for row, r := range rows {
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
