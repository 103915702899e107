//go:build linux

package main

// Rows need no lock, because every change that others can see is one atomic store. Two rules make that enough:
//
//   - A transaction that aborts removes its versions before its ID ends. So a version
//     whose creator has ended is committed.
//   - A writer takes its ID after its snapshot, and that snapshot must see the row's latest version.
//     So a row's later versions have higher creators, and their order in the array does not matter.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/procarray"
)

const (
	maxAccounts = 32
	maxVersions = 64 // of each row
)

// A row is one account. A snapshot that sees none of its versions finds no such account.
type row struct {
	writer   atomic.Uint64 // the ID that last claimed the row, and that has it until it ends
	versions [maxVersions]version
}

type version struct {
	creator atomic.Uint64 // 0 if the version is free
	balance atomic.Int64
}

func (v *version) id() procarray.ID { return procarray.ID(v.creator.Load()) }

// latest returns the latest version whose creator passes the test, and that creator; or nil and 0.
func (r *row) latest(test func(procarray.ID) bool) (found *version, creator procarray.ID) {
	for i := range r.versions {
		if id := r.versions[i].id(); id > creator && test(id) {
			found, creator = &r.versions[i], id
		}
	}
	return found, creator
}

// find returns id's version, or nil. An id of zero finds a free one.
func (r *row) find(id procarray.ID) *version {
	for i := range r.versions {
		if r.versions[i].id() == id {
			return &r.versions[i]
		}
	}
	return nil
}

// put is for the row's writer. It reports false if there is no room.
func (r *row) put(id procarray.ID, balance int64) bool {
	v := r.find(id)
	if v == nil {
		v = r.find(0)
	}
	if v != nil {
		v.balance.Store(balance)
		v.creator.Store(uint64(id))
	}
	return v != nil
}

// undo removes the versions of a transaction that is still running.
func (s *shared) undo(id procarray.ID) {
	for i := range s.rows {
		if v := s.rows[i].find(id); v != nil {
			v.creator.Store(0)
		}
	}
}
