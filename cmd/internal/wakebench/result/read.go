package result

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
)

const (
	// maxFileBytes is room for some 50,000 runs.
	maxFileBytes = 64 << 20
	// maxFigure is beyond any measurement, and keeps arithmetic on figures finite.
	maxFigure = 1e18
)

// ReadFile reads the result file at path. Its errors name the path.
func ReadFile(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	f, err := Read(in)
	if _, hasPath := errors.AsType[*os.PathError](err); err != nil && !hasPath {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return f, err
}

// Read reads a result file of at most 64 MiB. A byte-order mark, the kind of
// line ending, the order of keys and unknown keys make no difference.
func Read(r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	data = toUTF8(data)
	// The schema comes first: a newer one may give a key another type.
	if err := checkSchema(data); err != nil {
		return nil, err
	}
	if err := checkCounts(data); err != nil {
		return nil, err
	}
	var f File
	err = json.Unmarshal(data, &f)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		data, f = respellWholeNumbers(data), File{}
		err = json.Unmarshal(data, &f)
	}
	if err != nil {
		return nil, explain(data, err)
	}
	if len(f.Results) == 0 {
		if f.Interrupted {
			return nil, errors.New("no results: the benchmark was interrupted before a run finished")
		}
		return nil, errors.New(`no results: "results" is missing or empty`)
	}
	for i, r := range f.Results {
		if err := r.check(); err != nil {
			return nil, fmt.Errorf("result %d: %w", i+1, err)
		}
		if r.CPUs == 0 {
			f.Results[i].CPUs = f.Env.CPUs // the releases that wrote none could not confine a run
		}
		if r.Workload == Commit && r.Via == "" {
			f.Results[i].Via = ViaSlots // the only route of the releases that wrote none
		}
		if r.Workload == SyncRep && r.Via == "" {
			f.Results[i].Via = ViaGroup
		}
	}
	return &f, nil
}

// toUTF8 drops a byte-order mark, and decodes the UTF-16 that one announces.
func toUTF8(data []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == 0xFEFF {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			return []byte(string(utf16.Decode(units[1:])))
		}
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}

func checkSchema(data []byte) error {
	switch text := bytes.TrimSpace(data); {
	case len(text) == 0:
		return errors.New("the file is empty")
	case text[0] != '{':
		return errors.New("not a result file: want the JSON object that wakebench --format json writes")
	}
	var head struct {
		Schema float64 `json:"schema"`
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	if err := dec.Decode(&head); err != nil {
		return explain(data, err)
	}
	if rest := bytes.TrimLeft(data[dec.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return fmt.Errorf("line %d: more follows the results; keep each benchmark's output in a file of its own",
			lineAt(data, int64(len(data)-len(rest))))
	}
	switch {
	case head.Schema < 1:
		return errors.New(`not a result file: "schema" is missing or below 1`)
	case head.Schema > Schema:
		return fmt.Errorf("schema %g is newer than this wakebench reads (up to %d); use a newer wakebench", head.Schema, Schema)
	}
	return nil
}

// explain restates an error from decoding data in terms of the file.
func explain(data []byte, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is truncated: it ends at line %d, inside the JSON", lineAt(data, int64(len(data))))
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: invalid JSON: %w", lineAt(data, e.Offset-1), e)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := []byte(e.Field)
		key = key[bytes.LastIndexByte(key, '.')+1:]
		if number, ok := strings.CutPrefix(e.Value, "number "); ok {
			return fmt.Errorf("line %d: %q cannot be %s: it is out of range, or not a whole number", lineAt(data, e.Offset), key, number)
		}
		return fmt.Errorf("line %d: %q cannot be a JSON %s", lineAt(data, e.Offset), key, e.Value)
	}
	if e, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf(`"date" cannot be %q: want a time such as 2026-12-31T23:59:00Z`, e.Value)
	}
	return err
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(max(offset, 0), int64(len(data)))], []byte("\n"))
}

// check refuses a result that no run could have produced.
func (r Result) check() error {
	switch {
	case r.Workload == "":
		return errors.New(`"workload" is missing`)
	case min(r.Clients, r.Procs, r.MaxSenders, r.CPUs) < 0:
		return errors.New(`"clients", "procs", "cpus" or "max_senders" is negative`)
	case r.Payload < 0:
		return errors.New(`"payload" is negative`)
	case r.OpsPerSec == 0 && len(r.Runs) > 0 && medianThroughput(r.Runs) > 0:
		return errors.New(`"ops_per_sec" is missing or 0, unlike that of its runs`)
	}
	for _, run := range append(slices.Clip(r.Runs), r.Figures) {
		for _, m := range run.measures() {
			if *m < 0 || *m > maxFigure {
				return fmt.Errorf("the figure %g is outside 0 to %g", *m, maxFigure)
			}
		}
	}
	return nil
}

func medianThroughput(runs []Figures) float64 {
	rates := make([]float64, len(runs))
	for i, run := range runs {
		rates[i] = run.OpsPerSec
	}
	return median(rates)
}
