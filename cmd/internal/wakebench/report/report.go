// Package report draws benchmark results: a whole HTML page, or one chart as
// SVG. Neither has a script or refers to anything outside itself.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// An Input is a result file, and the name by which the page refers to it.
type Input struct {
	Name string
	File *result.File
}

// Create reads the result files at paths and writes their page to out, or
// only the throughput chart if out ends in ".svg". It leaves out untouched
// if an input is bad or the disk is full, and refuses to overwrite an input.
func Create(out string, paths ...string) error {
	if strings.EqualFold(filepath.Ext(out), ".svg") {
		return create(out, paths, WriteThroughputSVG)
	}
	return create(out, paths, WriteHTML)
}

// Reprint is Create for the formats that a run writes. If out is empty, it writes
// to standard output.
func Reprint(out string, format result.Format, paths ...string) error {
	return create(out, paths, func(w io.Writer, inputs ...Input) error { return writeText(w, format, inputs) })
}

func create(out string, paths []string, write func(io.Writer, ...Input) error) error {
	inputs, err := Load(paths...)
	if err != nil {
		return err
	}
	if target, err := os.Stat(out); err == nil {
		for _, path := range paths {
			if source, err := os.Stat(path); err == nil && os.SameFile(source, target) {
				return fmt.Errorf("%s is one of the result files; write the report elsewhere", out)
			}
		}
	}
	var buf bytes.Buffer
	if err := write(&buf, inputs...); err != nil {
		return err
	}
	return outfile.Save(out, buf.Bytes())
}

// writeText joins inputs as the page does, and names the parts if there are several.
func writeText(w io.Writer, format result.Format, inputs []Input) error {
	parts := combine(inputs)
	if format == result.JSON && len(parts) > 1 {
		return fmt.Errorf("%s and %s cannot be one result file: they repeat a case, or differ in machine or version",
			parts[0].names[0], parts[1].names[0])
	}
	var gap string
	for _, p := range parts {
		if len(parts) > 1 {
			if _, err := fmt.Fprintf(w, "%s==> %s <==\n", gap, strings.Join(p.names, ", ")); err != nil {
				return err
			}
			gap = "\n"
		}
		if err := p.file.Write(w, format); err != nil {
			return err
		}
	}
	return nil
}

// Load reads result files. The inputs are named without their directories,
// which are of no use to a page's reader.
func Load(paths ...string) ([]Input, error) {
	inputs := make([]Input, len(paths))
	for i, path := range paths {
		f, err := result.ReadFile(path)
		if err != nil {
			return nil, err
		}
		inputs[i] = Input{filepath.Base(path), f}
	}
	return inputs, nil
}

var errNoResults = errors.New("no results to report")

// WriteThroughputSVG writes the first chart of the inputs' page as a standalone
// image that suits both light and dark backgrounds: commits per second against
// clients, or as bars if nothing was swept. Its subtitle gives the settings
// and the machine.
func WriteThroughputSVG(w io.Writer, inputs ...Input) error {
	parts := combine(inputs)
	if len(parts) == 0 {
		return errNoResults
	}
	sheet := parts[0].file.Sheets()[0]
	env := parts[0].file.Env
	about := fmt.Sprintf("%s: %s. CPUs: %d. Linux %s.", sheet.Workload, sheet.Describe(), env.CPUs, env.Kernel)
	first := charts(sheet)[0]
	switch c := first.(type) {
	case lineChart:
		c.subtitle = about
		if procs := askedProcs(sheet.Results); c.xLabel == "clients" && len(procs) == 1 && procs[0] > 0 {
			c.xLabel += fmt.Sprintf(", in up to %d worker processes", procs[0])
		}
		first = c
	case BarChart:
		c.Subtitle = strings.TrimPrefix(c.Subtitle+". "+about, ". ")
		first = c
	}
	return writeChart(w, first)
}

// A part is the inputs that share charts.
type part struct {
	names []string
	file  result.File
	noted map[string]bool
}

// combine joins inputs from the same machine and build, so that a sweep can
// be measured piecemeal. Inputs that repeat a case stay apart: they are a
// before and an after, and pooling their runs would hide the difference.
func combine(inputs []Input) []part {
	var parts []part
	for _, in := range inputs {
		if len(in.File.Results) == 0 {
			continue
		}
		i := slices.IndexFunc(parts, func(p part) bool {
			return p.file.Env == in.File.Env && !shareCase(p.file.Results, in.File.Results)
		})
		if i < 0 {
			i, parts = len(parts), append(parts, part{file: result.File{Schema: result.Schema, Env: in.File.Env}, noted: map[string]bool{}})
		}
		p := &parts[i]
		p.names = append(p.names, in.Name)
		p.file.Results = append(p.file.Results, in.File.Results...)
		p.file.Interrupted = p.file.Interrupted || in.File.Interrupted
		for _, note := range in.File.Notes {
			if !p.noted[note] {
				p.noted[note] = true
				p.file.Notes = append(p.file.Notes, note)
			}
		}
	}
	return parts
}

func shareCase(a, b []result.Result) bool {
	seen := map[result.Case]bool{}
	for _, r := range a {
		seen[r.Choices()] = true
	}
	return slices.ContainsFunc(b, func(r result.Result) bool { return seen[r.Choices()] })
}
