//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/procarray"
)

// formatVersion begins every record.
const formatVersion = "v1"

// A record is a committed transaction, as the log has it: "v1 17 3=95 8=105".
//
// It holds new balances and not amounts, and its transaction keeps those rows until the record is
// confirmed. So if a retry logs it twice, no other write to them comes between, and the second changes nothing.
type record struct {
	id     procarray.ID
	writes []write
}

type write struct {
	account int
	balance int64
}

func (r record) String() string {
	text := fmt.Appendf(nil, "%s %d", formatVersion, r.id)
	for _, w := range r.writes {
		text = fmt.Appendf(text, " %d=%d", w.account, w.balance)
	}
	return string(text)
}

func parseRecord(text string) (r record, err error) {
	fields := strings.Split(text, " ")
	if len(fields) < 3 || fields[0] != formatVersion {
		return r, fmt.Errorf("%q is not a record of format %s", text, formatVersion)
	}
	id, err := strconv.ParseUint(fields[1], 10, 63)
	if err != nil || id == 0 {
		return r, fmt.Errorf("record %q has a bad ID", text)
	}
	r.id = procarray.ID(id)
	for _, field := range fields[2:] {
		left, right, _ := strings.Cut(field, "=")
		account, badAccount := strconv.Atoi(left)
		balance, badBalance := strconv.ParseInt(right, 10, 64)
		if badAccount != nil || badBalance != nil || account < 0 || account >= maxAccounts {
			return r, fmt.Errorf("record %q has a bad write, %q", text, field)
		}
		r.writes = append(r.writes, write{account, balance})
	}
	return r, nil
}

// readLog visits the records of the log at path, in order, until it finds a bad one.
func readLog(path string, visit func(record)) (bad error) {
	err := journal.Read(path, func(text string) {
		if bad != nil {
			return
		}
		var r record
		if r, bad = parseRecord(text); bad == nil {
			visit(r)
		}
	})
	if bad != nil {
		return fmt.Errorf("%s: %w", path, bad)
	}
	return err
}

// appendToLog makes texts durable, with one write and one fdatasync.
func appendToLog(log *journal.Journal, texts []string) (err error) {
	if len(texts) == 0 {
		return nil
	}
	records := make([]journal.Record, len(texts))
	for i, text := range texts {
		if records[i], err = journal.NewRecord(text); err != nil {
			return err
		}
	}
	return log.Append(records)
}
