// Package sema provides semaphores whose wakes can be batched.
//
// A [Semaphore] is a counting semaphore for any number of waiters. A [Set] has
// one semaphore per [Slot], each with one owner, for a leader that must release
// particular waiters. A [Weighted] has permits that return when their holder dies.
// All work in ordinary memory and across processes. The primitives of packages
// pipeline, lock, group, cond, procarray and syncrep sleep on a Set.
//
// Posting publishes a token and learns how its waiter sleeps. A [Batch]
// collects the wakes that are owed, and Flush pays them:
//
//	the waiter is                     the flush costs
//	not asleep                        nothing
//	a goroutine of this process       a hand-off in the Go runtime
//	a goroutine of another process    one futex wake for that whole process
//	a thread on its own futex         one futex wake
//
// All futex wakes of a batch leave in one io_uring call, per 4,096, where that
// is faster.
//
// A post happens before the wait that takes its token returns. A wait that
// returns an error has taken no token, and one whose context has already ended
// takes none even if it could. Tokens that a process had taken when it died are
// not returned; for that, use a Weighted.
//
// Within one process, and with no need to batch, a buffered channel is simpler.
package sema

import (
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/waitq"
)

const (
	// MaxSlots is the most slots that a Set can have.
	MaxSlots = 1<<24 - 1
	// MaxTokens is the most tokens that a Semaphore or a Slot can hold.
	MaxTokens = 1<<28 - 1
	// MaxThreads is the most threads of one process that this library blocks;
	// the Go runtime aborts at 10,000. A Thread slot counts as one, and a shared
	// Semaphore as one while it has waiters. A Set in a segment counts as five, and
	// as six while anyone waits for a slot.
	MaxThreads = 8192
)

var (
	// ErrClosed means that the set or its segment was closed, or the slot released.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that a slot's shared state was overwritten.
	ErrBroken = errs.ErrBroken
	// ErrNoSlots means that every slot of a set has an owner, or is set aside for
	// a waiter. [Set.AcquireContext] and SetConfig.WaitForSlots wait instead.
	ErrNoSlots = park.ErrNoSlots
	// ErrStale means that an ID's slot has been released, or reclaimed from a
	// dead process. Its next owner gets nothing.
	ErrStale = park.ErrStale
	// ErrOverflow means that a post would pass MaxTokens. Nothing was posted.
	ErrOverflow = park.ErrOverflow
	// ErrTooManyThreads means that a call would pass MaxThreads.
	ErrTooManyThreads = waitq.ErrTooManyThreads
	// ErrBusy means that a slot already has a ticket or a membership, or that
	// this attachment already has the set open.
	ErrBusy = park.ErrBusy
	// ErrForeignSlot means that a primitive's With was given a slot of another set.
	// A primitive that was made without a set takes no slot at all.
	ErrForeignSlot = park.ErrForeignSlot
	// ErrFinished means that a ticket, of this or another package, has already
	// been waited for or cancelled.
	ErrFinished = park.ErrFinished
)
