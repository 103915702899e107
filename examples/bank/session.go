//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// After either of these, abort the transaction and try it again.
var (
	errConflict = errors.New("a concurrent transaction has written the account")
	errRowFull  = errors.New("the account has no room for another version until vacuum frees one")
)

// A session runs one transaction at a time, for one goroutine. It lasts until the bank is closed.
type session struct {
	bank  *bank
	array *procarray.Array // on the session's own slot
	proc  *procarray.Proc
	snap  procarray.Snapshot
	own   record // what the open transaction has written
}

func (b *bank) newSession(ctx context.Context) (*session, error) {
	// Recovery replays the whole log, whose last commits the standby may not have yet.
	if err := b.primary.Wait(ctx, syncrep.Flush, b.recovered); err != nil {
		return nil, err
	}
	slot, err := b.set.Acquire(sema.Auto)
	if err != nil {
		return nil, err
	}
	s := &session{bank: b, array: b.array.With(slot)}
	if s.proc, err = s.array.Join(ctx); err != nil {
		return nil, errors.Join(err, slot.Release())
	}
	return s, nil
}

// begin opens a transaction. Its snapshot lasts until commit or abort.
func (s *session) begin(ctx context.Context) error { return s.proc.Snapshot(ctx, &s.snap) }

func (s *session) sees(id procarray.ID) bool { return id == s.own.id || s.snap.Visible(id) }

// read returns an account's balance, and the ID that wrote it. That is zero if there is no such account.
func (s *session) read(account int) (balance int64, creator procarray.ID) {
	v, creator := s.bank.rows[account].latest(s.sees)
	if v == nil {
		return 0, 0
	}
	return v.balance.Load(), creator // the snapshot keeps vacuum from freeing v
}

// write sets an account's balance, and opens the account if need be. Of two concurrent
// writers the first wins: the second waits for it, and fails unless it aborts.
func (s *session) write(ctx context.Context, account int, balance int64) (err error) {
	if s.own.id, err = s.proc.ID(ctx); err != nil {
		return err
	}
	r := &s.bank.rows[account]
	if err := s.claim(ctx, r); err != nil {
		return err
	}
	if unseen, _ := r.latest(func(id procarray.ID) bool { return !s.sees(id) }); unseen != nil {
		return errConflict
	}
	if !r.put(s.own.id, balance) {
		return errRowFull
	}
	s.own.writes = append(s.own.writes, write{account, balance})
	return nil
}

// claim makes the transaction the row's writer, once the last one has ended.
func (s *session) claim(ctx context.Context, r *row) error {
	for {
		last := procarray.ID(r.writer.Load())
		if last != 0 && !s.sees(last) {
			if err := s.outlast(ctx, last); err != nil {
				return err
			}
		}
		if r.writer.CompareAndSwap(uint64(last), uint64(s.own.id)) {
			return nil
		}
	}
}

// outlast returns nil once another transaction has ended. It waits only for a lower
// ID, so waits can form no cycle.
func (s *session) outlast(ctx context.Context, other procarray.ID) error {
	if other < s.own.id {
		return s.array.Wait(ctx, other)
	}
	running, err := s.array.InProgress(ctx, other)
	if running {
		return errConflict
	}
	return err
}

// commit returns once the standby has the transaction, and only then lets snapshots see it.
//
// After any error but errTooLong the record may be in the log, so abort is no longer safe. Exit
// instead. The transaction is then in doubt, and another process resolves it.
func (s *session) commit(ctx context.Context) error {
	if len(s.own.writes) != 0 {
		text := s.own.String()
		if len(text) > journal.MaxText {
			return errTooLong
		}
		if _, err := s.bank.client.Call(ctx, []byte(text), nil); err != nil {
			return fmt.Errorf("commit of transaction %d: %w", s.own.id, err)
		}
	}
	s.own = record{}
	return s.proc.Commit(ctx)
}

var errTooLong = fmt.Errorf("the transaction's record is over %d bytes", journal.MaxText)

func (s *session) abort(ctx context.Context) error {
	if s.own.id != 0 {
		s.bank.undo(s.own.id)
	}
	s.own = record{}
	return s.proc.Abort(ctx)
}
