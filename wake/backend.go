// Package wake sends a leader's futex wakes in batches: in one io_uring_enter
// per 4,096 where that works and pays, and as plain futex(2) calls otherwise.
//
// A leader changes its waiters' words and adds them to a [Batch], perhaps under
// a lock, then drops the lock and calls [Backend.Flush]. The words are the
// caller's own; their waiters may sleep through package futex, or through
// futex(2) in any language. A waiter that polls a pipe is woken by a write, which
// leaves in the same call.
//
// Every valid wake in a batch has been delivered when Flush returns. Whatever the
// ring does not deliver, for any reason, goes by plain calls in the same flush,
// and [Backend.Status] says why.
package wake

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/wakepipe"
	"github.com/wakeup/wakeup/uring"
)

// ringThreshold is the smallest batch that Auto sends through the ring.
// BenchmarkFlush shows where the two ways cross.
const ringThreshold = 5

// ErrClosed is returned by a flush on a closed backend.
var ErrClosed = errs.ErrClosed

// A Backend delivers batches of wakes. Any number of goroutines may use it at
// once, each with its own [Batch].
type Backend struct {
	kind   Kind                   // Auto, Ring or Futex, as configured
	writes atomic.Bool            // pipes go through the ring, whatever status says of futexes
	status atomic.Pointer[Status] // after New, stored only under mu
	closed atomic.Bool

	_      [64]byte // every flush reads the above, and writes what follows
	totals totals

	mu   sync.Mutex
	ring growingRing // guarded by mu
}

// New returns a backend, which the caller must close.
//
// Under [Auto] it tries the ring with a real wake and a real write, and falls back for
// whichever fails.
// It keeps no ring until the first large batch, so a process that never leads
// spends no descriptor or locked memory. Under [Ring] a failure is an error.
//
// A seccomp filter that kills, rather than returning an error, is tripped by the
// probe: the process dies, or hangs if the filter kills only the thread. Choose
// [Futex] there.
//
// On systems other than Linux, New returns [errors.ErrUnsupported].
func New(cfg Config) (*Backend, error) {
	kind, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("wake: futexes need Linux: %w", errors.ErrUnsupported)
	}
	b := &Backend{kind: kind}
	b.status.Store(&Status{Kind: Ring})
	b.writes.Store(kind != Futex)
	switch kind {
	case Auto:
		b.fallBack(probe())
	case Ring:
		wakesErr, pipesErr := b.ring.openAndProbe()
		if b.fallBack(wakesErr, pipesErr); wakesErr != nil {
			return nil, fmt.Errorf("wake: io_uring was required but is unusable: %w", wakesErr)
		}
	default:
		b.status.Store(&Status{Kind: Futex})
	}
	return b, nil
}

// Flush delivers the batch's wakes, empties it, and returns the figures of this
// flush alone. It does all that even when it returns an error, which is either
// [ErrClosed] or names the first entry that no system call accepts, such as a
// misaligned word or a full pipe.
//
// An unmapped word is not an error: its waiter may have seen the new value and
// left. Nor is a ring that breaks, even under [Ring]; see [Backend.Status].
func (b *Backend) Flush(batch *Batch) (Stats, error) {
	var f flush
	if batch.Len() > 0 {
		f.stats.Flushes = 1
		unsent := *batch
		if b.lockRing(batch) {
			unsent = b.sendByRing(&f, batch)
			b.mu.Unlock()
		}
		for _, w := range unsent.wakes {
			f.sendByFutex(w)
		}
		for _, fd := range unsent.pipes {
			f.sendByWrite(fd)
		}
		batch.reset()
		b.totals.add(f.stats)
	}
	if f.err == nil && b.closed.Load() {
		return f.stats, ErrClosed
	}
	return f.stats, f.err
}

// forRing returns the part of a batch that the ring is still trusted with.
func (b *Backend) forRing(batch *Batch) (part Batch) {
	if b.status.Load().Kind == Ring {
		part.wakes = batch.wakes
	}
	if b.writes.Load() {
		part.pipes = batch.pipes
	}
	return part
}

// lockRing reports whether a batch is to use the ring, and if so locks mu.
func (b *Backend) lockRing(batch *Batch) bool {
	switch part := b.forRing(batch); {
	case part.Len() == 0:
		return false
	case b.kind == Ring:
		b.mu.Lock()
		return true
	default:
		return part.Len() >= ringThreshold && b.mu.TryLock()
	}
}

// sendByRing returns what the ring did not take. The caller holds mu.
func (b *Backend) sendByRing(f *flush, batch *Batch) (unsent Batch) {
	part := b.forRing(batch)
	// Without this recheck, a flush that lost a race with Close or a fallback
	// would open a new ring that nobody closes.
	if part.Len() == 0 || b.closed.Load() {
		return *batch
	}
	res, err := b.ring.submit(part.wakes, part.pipes)
	f.stats.RingWakes = uint64(res.Taken)
	f.stats.RingCalls = uint64(res.Calls)
	f.stats.ShortSubmits = uint64(res.ShortSubmits)
	wakesErr, pipesErr := err, err
	for _, failure := range res.Failed {
		if errors.Is(failure.Err, futex.ErrFault) {
			continue
		}
		// If a plain call accepts what the ring refused, the ring is at fault
		// rather than the entry.
		f.stats.RingWakes--
		if pipe := failure.Index - len(part.wakes); pipe >= 0 {
			// A pipe that was full may have been emptied since.
			if f.sendByWrite(part.pipes[pipe]) && pipesErr == nil && !errors.Is(failure.Err, syscall.EAGAIN) {
				pipesErr = fmt.Errorf("wake: the ring refused a valid write: %w", failure.Err)
			}
		} else if f.sendByFutex(part.wakes[failure.Index]) && wakesErr == nil {
			wakesErr = fmt.Errorf("wake: the ring refused a valid wake: %w", failure.Err)
		}
	}
	b.fallBack(wakesErr, pipesErr)
	taken := min(res.Taken, len(part.wakes))
	return Batch{batch.wakes[taken:], batch.pipes[res.Taken-taken:]}
}

// fallBack gives up the ring for good, for each operation that has a cause. The first cause is kept.
func (b *Backend) fallBack(wakesErr, pipesErr error) {
	if wakesErr == nil && pipesErr == nil {
		return
	}
	if wakesErr != nil && b.Status().Kind == Ring {
		b.status.Store(&Status{Kind: Futex, Reason: reasonFor(wakesErr), Err: wakesErr})
	}
	if pipesErr != nil {
		b.writes.Store(false)
	}
	_ = b.ring.close() // the cause is the error worth reporting; the other operation opens a new ring
}

// flush is the outcome of one call of Flush, so far.
type flush struct {
	stats Stats
	err   error // of the first invalid entry
}

// sendByFutex reports whether the wake was carried out.
func (f *flush) sendByFutex(w uring.Wake) bool {
	f.stats.FutexWakes++
	if w.Scope <= futex.Shared { // any other is refused before the kernel
		f.stats.FutexCalls++
	}
	_, err := futex.Wake(w.Word, w.N, w.Scope)
	if err != nil && f.err == nil && !errors.Is(err, futex.ErrFault) {
		f.err = fmt.Errorf("wake: word at %p: %w", w.Word, err)
	}
	return err == nil
}

// sendByWrite reports whether the byte was written.
func (f *flush) sendByWrite(fd int) bool {
	f.stats.FutexWakes++
	f.stats.FutexCalls++
	err := wakepipe.Write(fd)
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("wake: pipe %d: %w", fd, err)
	}
	return err == nil
}

// Stats returns the totals of all finished flushes. Each only rises, but they
// are not read at one instant.
func (b *Backend) Stats() Stats { return b.totals.load() }

// Status says what large batches use, and why. It costs one atomic load.
func (b *Backend) Status() Status { return *b.status.Load() }

// Close releases the ring, after any flush that is using it. Flushes that
// overlap or follow Close still deliver their wakes. Closing again does nothing.
func (b *Backend) Close() error {
	b.closed.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ring.close()
}
