//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
)

// summary names the block that has every section's headlines.
const summary = "summary"

// A page has a block for the summary and for each section.
type page string

// split returns the named block, and what stands around it, markers included.
func (p page) split(name string) (before, block, after string, err error) {
	begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(string(p), begin)
	block, after, closed := strings.Cut(rest, end)
	if !closed || strings.Count(string(p), begin) != 1 || strings.Count(string(p), end) != 1 || strings.Contains(block, "<!-- begin ") {
		return "", "", "", fmt.Errorf("need one %q, and one %q before the next section", begin, end)
	}
	return before + begin, block, end + after, nil
}

func (p *page) edit(name string, rewrite func(old string) string) error {
	before, old, after, err := p.split(name)
	if err == nil {
		*p = page(before + "\n\n" + rewrite(old) + after)
	}
	return err
}

// checkPage makes sure that the page has a place for each section.
func checkPage(path string, sections []section) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("-page: %w", err)
	}
	for _, s := range append(slices.Clone(sections), section{name: summary}) {
		if _, _, _, err := page(text).split(s.name); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// updatePage reads the page afresh, so that its prose can be edited during a run.
func updatePage(path string, measured section, s *sheet) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	p := page(text)
	if err = p.edit(measured.name, func(string) string { return s.markdown() }); err == nil {
		err = p.edit(summary, func(old string) string { return summaryWith(old, measured, s.headlines) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, c := range s.charts {
		if err := outfile.Save(filepath.Join(filepath.Dir(path), c.file), c.svg); err != nil {
			return err
		}
	}
	return outfile.Save(path, []byte(p))
}

// summaryWith replaces one section's rows. Each row ends in a link that names its section.
func summaryWith(old string, measured section, headlines table) string {
	text := newTable(append(slices.Clone(leadHeader), "method")...).String()
	for _, s := range sections {
		link := fmt.Sprintf("[%s](#%s)", s.name, s.anchor)
		if s.name == measured.name {
			var linked table
			for _, row := range headlines.rows {
				linked.row(append(row, link)...)
			}
			text += linked.String()
			continue
		}
		for line := range strings.Lines(old) {
			if strings.Contains(line, "| ["+s.name+"](#") {
				text += line
			}
		}
	}
	return text + "\nMeasured on " + machine() + ".\n\n"
}
