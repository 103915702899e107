// Package syncrep makes commits wait until a log position has been reached.
//
// A [Queue] is the wait-for-index of any log or Raft store: callers wait for a
// position, and Advance releases those at or below it in one batch.
//
// A [Watermark] is such a queue for work that finishes out of order: its position
// follows the work that has been begun and done.
//
// A [Primary] is PostgreSQL's synchronous replication on three such queues:
// standbys report what they have written, flushed and applied, and a commit
// waits until the standbys that the [Config] asks for hold it.
//
// What happened before an Advance or a Done, or before a standby's reply was
// reported, happens before a wait that it satisfies returns.
package syncrep

import (
	"github.com/wakeup/wakeup/internal/errs"
)

// A Position is a place in a log. Everything up to zero has always been reached.
type Position uint64

var (
	// ErrClosed means that a queue, watermark, primary or standby was closed, or its set.
	// After CloseWithError, the error matches the cause too.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that the shared state is damaged, or that a process has left
	// a [Watermark] with positions open.
	ErrBroken = errs.ErrBroken
	// ErrFailed means that [Queue.Fail] or [Queue.Reset] ended a wait, and that the
	// queue is still open. The error also matches the cause that was given.
	ErrFailed = errs.New("syncrep: wait failed")
	// ErrNotConfirmed is matched by every error from waiting on a Primary. The
	// commit cannot be taken back, and may yet reach the standbys. The error
	// also matches its cause, such as context.Canceled.
	ErrNotConfirmed = errs.New("syncrep: committed locally, not confirmed")
)
