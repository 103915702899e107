// Package report presents benchmark results: as a whole HTML page, as one chart
// in SVG, or as text. No drawing has a script or refers to anything outside itself.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// An Input is a result file, and the name by which the page refers to it.
type Input struct {
	Name string
	File *result.File
}

// Create reads the result files at paths and saves them to out. It leaves out
// untouched if an input is bad, and refuses to overwrite an input.
func Create(out string, format result.Format, paths ...string) error {
	inputs, err := Load(paths...)
	if err != nil {
		return err
	}
	if target, err := os.Stat(out); err == nil && !outfile.IsStdout(out) {
		for _, path := range paths {
			if source, err := os.Stat(path); err == nil && os.SameFile(source, target) {
				return fmt.Errorf("%s is one of the result files; write the report elsewhere", out)
			}
		}
	}
	return Save(out, format, inputs...)
}

// Save writes the inputs to out, as [outfile.Save] does.
func Save(out string, format result.Format, inputs ...Input) (err error) {
	var buf bytes.Buffer
	switch format {
	case HTML:
		err = WriteHTML(&buf, inputs...)
	case SVG:
		err = WriteThroughputSVG(&buf, inputs...)
	default:
		err = writeText(&buf, format, combine(inputs))
	}
	if err != nil {
		return err
	}
	return outfile.Save(out, buf.Bytes())
}

// Load reads result files, of which "-" is standard input. The inputs are named
// without their directories, which are of no use to a page's reader.
func Load(paths ...string) ([]Input, error) {
	inputs := make([]Input, len(paths))
	for i, path := range paths {
		f, err := load(path)
		if err != nil {
			return nil, err
		}
		inputs[i] = Input{filepath.Base(path), f}
	}
	return inputs, nil
}

func load(path string) (*result.File, error) {
	if path != "-" {
		return result.ReadFile(path)
	}
	f, err := result.Read(os.Stdin)
	if err != nil {
		err = fmt.Errorf("standard input: %w", err)
	}
	return f, err
}

var errNoResults = errors.New("no results to report")

// WriteThroughputSVG writes the first chart of the inputs' page as a standalone
// image that suits both light and dark backgrounds: commits per second along a
// sweep, or as bars if nothing was swept. Its subtitle gives the settings
// and the machine.
func WriteThroughputSVG(w io.Writer, inputs ...Input) error {
	parts := combine(inputs)
	if len(parts) == 0 {
		return errNoResults
	}
	sheet := parts[0].file.Sheets()[0]
	env := parts[0].file.Env
	about := func(subtitle string) string {
		text := fmt.Sprintf("%s. %s: %s. Linux %s, with %s.", subtitle, sheet.Workload, sheet.Describe(), env.Kernel, result.Plural(env.CPUs, "CPU", "CPUs"))
		return strings.TrimPrefix(text, ". ")
	}
	first := galleries(sheet)[0].charts[0]
	switch c := first.(type) {
	case lineChart:
		c.subtitle = about(c.subtitle)
		first = c
	case BarChart:
		c.Subtitle = about(c.Subtitle)
		first = c
	}
	return writeChart(w, first)
}
