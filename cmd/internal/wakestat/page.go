package wakestat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/readout"
)

// A page is the only way from a segment's text to a table, and escapes all of it.
type page struct{ text bytes.Buffer }

func (p *page) line(text string) { p.row(text) }

// row aligns its cells with those of the rows next to it.
func (p *page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = readout.Escape(cell)
	}
	p.text.WriteString(strings.Join(cells, "\t") + "\n")
}

func (p *page) writeTo(w io.Writer) error {
	var aligned bytes.Buffer // so that it leaves in one write
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = p.text.WriteTo(table) // a buffer takes everything
	_ = table.Flush()
	_, err := aligned.WriteTo(w)
	return err
}

// WriteJSON writes v on one line. Package json leaves DEL, the C1 controls and the marks of
// direction as they are, and a terminal would act on them.
func WriteJSON[T *inspect.Report | *Listing](w io.Writer, v T) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	line.WriteByte('\n')
	_, err = line.WriteTo(w)
	return err
}

func size(bytes int) string {
	value, units := float64(bytes), []string{"KiB", "MiB", "GiB", "TiB"}
	if bytes < 1024 {
		return fmt.Sprint(bytes, " B")
	}
	for value /= 1024; value >= 1024 && len(units) > 1; value /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}

func liveness(stale bool) string {
	if stale {
		return "stale"
	}
	return "live"
}
