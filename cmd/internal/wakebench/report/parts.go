package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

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
		p.file.Invocations = append(p.file.Invocations, in.File.Invocations...)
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

func (p part) name() string { return result.Printable(strings.Join(p.names, ", ")) }

// writeText names the parts if there are several.
func writeText(w io.Writer, format result.Format, parts []part) error {
	if format == result.JSON && len(parts) > 1 {
		return fmt.Errorf("%s and %s cannot be one result file: they repeat a case, or differ in machine or version",
			parts[0].name(), parts[1].name())
	}
	numbered := format == result.Benchstat && benchstatWouldPool(parts)
	for i, p := range parts {
		var heading string
		if i > 0 {
			heading = "\n"
		}
		if len(parts) > 1 {
			heading += "==> " + p.name() + " <==\n"
		}
		if numbered {
			heading += fmt.Sprintf("part: %d\n", i+1)
		}
		if _, err := io.WriteString(w, heading); err != nil {
			return err
		}
		if err := p.file.Write(w, format); err != nil {
			return err
		}
	}
	return nil
}

// benchstatWouldPool reports whether benchstat, which ignores headings, would take two parts for one.
func benchstatWouldPool(parts []part) bool {
	configs := map[result.BenchstatConfig]bool{}
	for _, p := range parts {
		configs[p.file.Env.BenchstatConfig()] = true
	}
	return len(configs) < len(parts)
}
