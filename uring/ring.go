// Package uring sends batches of futex wakes through io_uring, many to a system
// call. It needs IORING_OP_FUTEX_WAKE, which arrived in Linux 6.7. Most programs
// want package wake, which adds locking and a fallback to futex(2).
//
// The kernel runs a wake inside io_uring_enter, and only failed wakes leave a
// completion. Between calls both of a ring's queues are therefore empty:
//
//   - An entry that the kernel did not take is offered again or withdrawn. It is
//     never left for a later call, which might not come.
//   - Completions are collected after every enter, and an enter offers no more
//     entries than the completion queue holds, so that queue cannot overflow.
//
// The ring carries no waits. Cancelling one walks a list of them all, and those
// of a closed ring go on absorbing wakes.
//
// On other systems [New] and [Probe] return [errors.ErrUnsupported].
package uring

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
)

// MaxEntries is the size of the largest ring that the kernel allows.
const MaxEntries = 32768

// maxStalls bounds the enters in a row that may take nothing. Giving up lets the
// caller wake its waiters some other way.
const maxStalls = 16

var (
	// ErrNoFutexWake means that the kernel has io_uring but cannot wake a futex
	// through it.
	ErrNoFutexWake = errs.New("io_uring lacks IORING_OP_FUTEX_WAKE, which needs Linux 6.7")
	// ErrClosed is returned by a closed ring.
	ErrClosed = errs.ErrClosed

	errStalled = errors.New("io_uring_enter keeps taking no entries")
)

// A Wake asks for at most N of the threads asleep on Word to be woken. N means
// what it does to [futex.Wake].
type Wake struct {
	Word  *atomic.Uint32
	N     int
	Scope futex.Scope
}

// A Failure is a wake that the kernel took but did not carry out.
type Failure struct {
	// Index is the wake's position in the batch.
	Index int
	// Err is [futex.ErrFault] for an unmapped word, or else a [syscall.Errno].
	Err error
}

// Result says what became of a batch.
type Result struct {
	// Taken is how many wakes, from the front of the batch, the kernel took.
	// The others were not sent and never will be.
	Taken int
	// Failed lists those of the taken wakes that failed. It is valid until the
	// ring's next call.
	Failed []Failure
	// Calls is the number of io_uring_enter calls made.
	Calls int
	// ShortSubmits is how often the kernel took less than was queued.
	ShortSubmits int
}

// A Ring is an io_uring instance that carries futex wakes. Any goroutine may use
// it, but only one at a time.
type Ring struct {
	queues  *queues // nil once closed
	entries int
	failed  []Failure // backs Result.Failed
}

// New creates a ring that sends up to entries wakes, rounded up to a power of
// two, in one system call. It takes a descriptor and about 84 bytes an entry,
// which some kernels count against RLIMIT_MEMLOCK. Success does not show that
// the ring can wake; [Ring.Probe] does.
func New(entries int) (*Ring, error) {
	if entries < 1 || entries > MaxEntries {
		return nil, fmt.Errorf("uring: %d entries: want 1 to %d", entries, MaxEntries)
	}
	q, err := openQueues(entries)
	if err != nil {
		return nil, fmt.Errorf("uring: %w", err)
	}
	return &Ring{queues: q, entries: q.size()}, nil
}

// Entries returns the most wakes that the ring sends in one system call.
func (r *Ring) Entries() int { return r.entries }

// Submit sends a batch of any size, in order, and returns when its wakes have
// run. A wake that fails does not stop the others; it is listed in the result.
//
// An error means that the ring took only wakes[:Taken]. The caller still owes
// the rest.
func (r *Ring) Submit(wakes []Wake) (Result, error) {
	if r.queues == nil {
		return Result{}, ErrClosed
	}
	res := Result{Failed: r.failed[:0]}
	var err error
	for res.Taken < len(wakes) && err == nil {
		r.queues.push(wakes[res.Taken:min(res.Taken+r.entries, len(wakes))], res.Taken)
		err = r.drain(&res)
	}
	r.failed = res.Failed
	runtime.KeepAlive(wakes) // the entries held the words' addresses only as integers
	return res, err
}

// drain enters the kernel until it has taken every queued entry, or withdraws
// the remainder and returns why not.
func (r *Ring) drain(res *Result) error {
	q := r.queues
	for queued, stalls := q.queued(), 0; queued > 0; {
		err := r.enter(queued, res)
		// The queue's head, not the call's result, says what was taken.
		taken := queued - q.queued()
		queued -= taken
		res.Taken += taken
		res.Failed = q.reap(res.Failed)
		if queued == 0 {
			break
		}
		res.ShortSubmits++
		if taken > 0 {
			stalls = 0
		} else {
			stalls++
		}
		if err == nil && stalls == maxStalls {
			err = errStalled
		}
		if err != nil && (stalls == maxStalls || !transient(err)) {
			q.withdraw()
			return fmt.Errorf("uring: %w", err)
		}
	}
	return nil
}

func (r *Ring) enter(n int, res *Result) error {
	if f := hook.ActiveRingFaults(); f != nil && f.Enter != nil {
		var err error
		if n, err = f.Enter(n); err != nil {
			return err
		}
	}
	res.Calls++
	return r.queues.enter(n)
}

func transient(err error) bool {
	return errors.Is(err, syscall.EINTR) || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EBUSY)
}

// Close releases the ring's descriptor and memory. Closing again does nothing.
func (r *Ring) Close() error {
	q := r.queues
	if q == nil {
		return nil
	}
	r.queues = nil
	return q.close()
}
