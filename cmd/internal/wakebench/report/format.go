package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// The formats that this package adds to package result's.
const (
	HTML result.Format = "html"
	SVG  result.Format = "svg"
)

// Formats lists them all, for a person.
const Formats = "html, table, json, benchstat or svg"

var (
	formats = []result.Format{HTML, result.Table, result.JSON, result.Benchstat, SVG}
	// promised are the extensions that allow only one format.
	promised = map[string]result.Format{".json": result.JSON, ".html": HTML, ".htm": HTML, ".svg": SVG}
	// foreign are those that promise a format which nothing here writes.
	foreign = strings.Fields(".png .jpg .jpeg .gif .webp .bmp .tif .tiff .pdf .eps .ps .csv .tsv .xls .xlsx .ods .doc .docx " +
		".xml .yaml .yml .toml .jsonl .ndjson .parquet .gz .bz2 .xz .zst .zip .tar")
)

// ChooseFormat returns the format for the file named out. The one that was asked for, which
// may be empty, must agree with the name's extension. If neither decides, it is the usual one.
func ChooseFormat(out string, asked, usual result.Format) (result.Format, error) {
	if asked != "" && !slices.Contains(formats, asked) {
		return "", fmt.Errorf("--format %q is unknown: use %s", asked, Formats)
	}
	ext := strings.ToLower(filepath.Ext(out))
	named := promised[ext]
	switch {
	case slices.Contains(foreign, ext):
		return "", fmt.Errorf("--out %q: wakebench writes no %s files: use .html, .svg, .json or .txt", out, ext)
	case named == SVG && asked == HTML: // a chart is a part of the page
		return SVG, nil
	case named != "" && asked != "" && asked != named:
		return "", fmt.Errorf("--out %q is named as %s, but --format is %s: change one of them", out, named, asked)
	case ext == ".txt":
		usual = result.Table
	}
	return cmp.Or(asked, named, usual), nil
}
