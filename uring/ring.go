// Package uring sends batches of futex wakes through io_uring, many to a system
// call. That needs IORING_OP_FUTEX_WAKE, which arrived in Linux 6.7. The same call
// can write to pipes, for waiters that poll one, and that works on older kernels too.
// Most programs want package wake, which adds locking and a fallback to plain calls.
//
// The kernel runs a wake or a write inside io_uring_enter. Between calls both of
// a ring's queues are empty:
//
//   - An entry that the kernel did not take is offered again or withdrawn. It is
//     never left for a later call, which might not come.
//   - Completions are collected after every enter, and an enter offers no more
//     entries than the completion queue holds, so that queue cannot overflow.
//   - The kernel puts off a write to a full pipe. That counts as failed, and the
//     queues are replaced, so that its completion can never arrive.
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
	// Index is the wake's position in the batch. Pipes are numbered after the wakes.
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
	queues  *queues // nil once closed, and after a write was put off
	closed  bool
	entries int
	failed  []Failure // backs Result.Failed
	written []bool    // by pipe of this batch: its write has completed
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
func (r *Ring) Submit(wakes []Wake) (Result, error) { return r.SubmitWithPipes(wakes, nil) }

// SubmitWithPipes is Submit, but the batch goes on with a write of one zero byte to each of
// pipes. Those are descriptors that do not block, and must stay open until it returns. A write
// to a full pipe fails with [syscall.EAGAIN], though its byte may yet arrive.
func (r *Ring) SubmitWithPipes(wakes []Wake, pipes []int) (Result, error) {
	if r.closed {
		return Result{}, ErrClosed
	}
	res := Result{Failed: r.failed[:0]}
	r.written = append(r.written[:0], make([]bool, len(pipes))...)
	firstPipe, end := len(wakes), len(wakes)+len(pipes)
	var err error
	for res.Taken < end && err == nil {
		if r.queues == nil {
			if r.queues, err = openQueues(r.entries); err != nil {
				err = fmt.Errorf("uring: %w", err)
				break
			}
		}
		from, to := res.Taken, min(res.Taken+r.entries, end)
		firstWrite := max(from-firstPipe, 0)
		r.queues.push(wakes[min(from, firstPipe):min(to, firstPipe)], pipes[firstWrite:max(to-firstPipe, 0)], from)
		err = r.drain(&res, firstPipe)
		failures := len(res.Failed)
		for i := firstWrite; i < res.Taken-firstPipe; i++ {
			if !r.written[i] {
				res.Failed = append(res.Failed, Failure{firstPipe + i, syscall.EAGAIN})
			}
		}
		if len(res.Failed) != failures {
			_ = r.dropQueues() // which cancels those writes; nothing is queued, so nothing is lost
		}
	}
	r.failed = res.Failed
	runtime.KeepAlive(wakes) // the entries held the words' addresses only as integers
	return res, err
}

// drain enters the kernel until it has taken every queued entry, or withdraws
// the remainder and returns why not.
func (r *Ring) drain(res *Result, firstPipe int) error {
	q := r.queues
	for queued, stalls := q.queued(), 0; queued > 0; {
		err := r.enter(queued, res)
		// The queue's head, not the call's result, says what was taken.
		taken := queued - q.queued()
		queued -= taken
		res.Taken += taken
		q.reap(func(index int, err error) {
			if index >= firstPipe {
				r.written[index-firstPipe] = true
			}
			if err != nil {
				res.Failed = append(res.Failed, Failure{index, err})
			}
		})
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
	r.closed = true
	return r.dropQueues()
}

func (r *Ring) dropQueues() error {
	q := r.queues
	if q == nil {
		return nil
	}
	r.queues = nil
	return q.close()
}
