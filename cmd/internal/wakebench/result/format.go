package result

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
)

// A Format is a way of writing a File.
type Format string

// The formats.
const (
	Table     Format = "table"
	JSON      Format = "json"
	Benchstat Format = "benchstat"
)

// Write writes f to w in the given format.
func (f *File) Write(w io.Writer, format Format) error {
	switch format {
	case Table:
		return f.writeTable(w)
	case JSON:
		return f.writeJSON(w)
	case Benchstat:
		return f.writeBenchstat(w)
	}
	return fmt.Errorf("unknown format %q", format)
}

// writeJSON also escapes the characters that JSON allows but a terminal acts on.
func (f *File) writeJSON(w io.Writer) error {
	text, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for _, r := range string(text) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			_, _ = out.WriteRune(r) // Flush has the error
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}
