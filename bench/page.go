//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// splice replaces what stands between the named section's markers.
func splice(page, name, body string) (string, error) {
	begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	old, after, closed := strings.Cut(rest, end)
	if !closed || strings.Count(page, begin) != 1 || strings.Count(page, end) != 1 || strings.Contains(old, "<!-- begin ") {
		return "", fmt.Errorf("need one %q, and one %q before the next section", begin, end)
	}
	return before + begin + "\n\n" + body + "\n" + end + after, nil
}

// checkPage makes sure that the page has a place for each section.
func checkPage(path string, sections []section) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("-page: %w", err)
	}
	for _, s := range sections {
		if _, err := splice(string(page), s.name, ""); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// updatePage reads the page afresh, so that its prose can be edited during a run.
func updatePage(path, name string, s *sheet) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, err := splice(string(old), name, s.markdown())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, c := range s.charts {
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), c.file), c.svg, 0o666); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(page), 0o666)
}
