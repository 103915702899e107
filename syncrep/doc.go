// Package syncrep makes commits wait until a log position has been reached.
//
// A [Queue] is the wait-for-index of any log or Raft store: callers wait for a
// position, and Advance releases those at or below it in one batch.
//
// A [Primary] is PostgreSQL's synchronous replication on three such queues:
// standbys report what they have written, flushed and applied, and a commit
// waits until the standbys that the [Config] asks for hold it.
//
// What happened before an Advance, or before a standby's reply was reported,
// happens before a wait that it satisfies returns.
package syncrep

import (
	"errors"

	"github.com/wakeup/wakeup/internal/errs"
)

// A Position is a place in a log. Everything up to zero has always been reached.
type Position uint64

var (
	// ErrClosed means that a queue, primary or standby was closed, or its set.
	// After CloseWithError, the error matches the cause too.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that the shared state is damaged.
	ErrBroken = errs.ErrBroken
	// ErrNotConfirmed is matched by every error from waiting on a Primary. The
	// commit cannot be taken back, and may yet reach the standbys. The error
	// also matches its cause, such as context.Canceled.
	ErrNotConfirmed = errors.New("syncrep: committed locally, not confirmed")
)
