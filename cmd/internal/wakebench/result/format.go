package result

import (
	"encoding/json"
	"fmt"
	"io"
)

// A Format is a way of writing a File.
type Format string

// The formats.
const (
	Table     Format = "table"
	JSON      Format = "json"
	Benchstat Format = "benchstat"
)

// ParseFormat returns the format of that name.
func ParseFormat(name string) (Format, error) {
	switch format := Format(name); format {
	case Table, JSON, Benchstat:
		return format, nil
	}
	return "", fmt.Errorf("unknown format %q: want table, json or benchstat", name)
}

// Write writes f to w in the given format.
func (f *File) Write(w io.Writer, format Format) error {
	switch format {
	case Table:
		return f.writeTable(w)
	case JSON:
		enc := json.NewEncoder(w)
		enc.SetIndent("", "  ")
		return enc.Encode(f)
	case Benchstat:
		return f.writeBenchstat(w)
	}
	_, err := ParseFormat(string(format))
	return err
}
