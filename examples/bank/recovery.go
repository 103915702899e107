//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/syncrep"
)

// A new bank opens this many accounts, with this much in each.
const (
	accounts       = 20
	openingBalance = 100
)

// recover fills a fresh segment from the log, and returns the first ID that the log does not have.
// No other process is attached.
func (b *bank) recover() (next procarray.ID, err error) {
	log, err := journal.Open(b.logPath) // which cuts off a torn tail, and syncs the rest
	if err != nil {
		return 0, err
	}
	defer log.Close()
	replay := func(r record) {
		for _, w := range r.writes {
			v := &b.rows[w.account].versions[0] // no snapshot is left that needs an earlier one
			v.creator.Store(uint64(r.id))
			v.balance.Store(w.balance)
		}
		next = max(next, r.id+1)
	}
	if err := readLog(b.logPath, replay); err != nil {
		return 0, err
	}
	if next == 0 {
		opening := record{id: 1}
		for account := range accounts {
			opening.writes = append(opening.writes, write{account, openingBalance})
		}
		if err := appendToLog(log, []string{opening.String()}); err != nil {
			return 0, err
		}
		replay(opening)
	}
	b.recovered = syncrep.Position(log.End())
	return next, b.flushed.Advance(b.recovered)
}

// resolve settles a transaction whose process has gone. Until it returns, the ID
// is running: no snapshot sees its versions, and writers wait for its rows.
func (b *bank) resolve(ctx context.Context, id procarray.ID) error {
	// Once this empty request is answered, the transaction's record is confirmed or will never be written.
	_, err := b.client.Call(ctx, nil, nil)
	for errors.Is(err, pipeline.ErrLeaderGone) { // Retry gives up in the end, and an error would break the array
		_, err = b.client.Call(ctx, nil, nil)
	}
	if err != nil {
		return err
	}
	committed := false
	if err := readLog(b.logPath, func(r record) { committed = committed || r.id == id }); err != nil {
		return err
	}
	if !committed {
		b.undo(id)
	}
	return nil
}
