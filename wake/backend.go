// Package wake sends a leader's futex wakes in batches: in one io_uring_enter
// per 4,096 where that works and pays, and as plain futex(2) calls otherwise.
//
// A leader changes its waiters' words and adds them to a [Batch], perhaps under
// a lock, then drops the lock and calls [Backend.Flush]. The words are the
// caller's own; their waiters may sleep through package futex, or through
// futex(2) in any language.
//
// Every valid wake in a batch has been delivered when Flush returns. Whatever the
// ring does not deliver, for any reason, goes through futex(2) in the same call,
// and [Backend.Status] says why.
package wake

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/errs"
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
	status atomic.Pointer[Status] // after New, stored only under mu
	closed atomic.Bool
	totals totals

	mu   sync.Mutex
	ring growingRing // guarded by mu
}

// New returns a backend, which the caller must close.
//
// Under [Auto] it tries the ring with a real wake, and falls back if that fails.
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
	switch kind {
	case Auto:
		if err := probe(); err != nil {
			b.fallBack(err)
		}
	case Ring:
		if err := b.ring.openAndProbe(); err != nil {
			return nil, fmt.Errorf("wake: io_uring was required but is unusable: %w", err)
		}
	default:
		b.status.Store(&Status{Kind: Futex})
	}
	return b, nil
}

// Flush delivers the batch's wakes, empties it, and returns the figures of this
// flush alone. It does all that even when it returns an error, which is either
// [ErrClosed] or names the first entry that no system call accepts, such as a
// misaligned word.
//
// An unmapped word is not an error: its waiter may have seen the new value and
// left. Nor is a ring that breaks, even under [Ring]; see [Backend.Status].
func (b *Backend) Flush(batch *Batch) (Stats, error) {
	var f flush
	if wakes := batch.wakes; len(wakes) > 0 {
		f.stats.Flushes = 1
		if b.lockRing(len(wakes)) {
			wakes = b.sendByRing(&f, wakes)
			b.mu.Unlock()
		}
		for _, w := range wakes {
			f.sendByFutex(w)
		}
		batch.reset()
		b.totals.add(f.stats)
	}
	if f.err == nil && b.closed.Load() {
		return f.stats, ErrClosed
	}
	return f.stats, f.err
}

// lockRing reports whether a batch of n is to use the ring, and if so locks mu.
func (b *Backend) lockRing(n int) bool {
	switch {
	case !b.ringUsable():
		return false
	case b.kind == Ring:
		b.mu.Lock()
	case n < ringThreshold || !b.mu.TryLock():
		return false
	}
	// Without this recheck, a flush that lost a race with Close or a fallback
	// would open a new ring that nobody closes.
	if !b.ringUsable() {
		b.mu.Unlock()
		return false
	}
	return true
}

func (b *Backend) ringUsable() bool { return b.status.Load().Kind == Ring && !b.closed.Load() }

// sendByRing returns the wakes that the ring did not take. The caller holds mu.
func (b *Backend) sendByRing(f *flush, wakes []uring.Wake) (unsent []uring.Wake) {
	res, err := b.ring.submit(wakes)
	f.stats.RingWakes = uint64(res.Taken)
	f.stats.RingCalls = uint64(res.Calls)
	f.stats.ShortSubmits = uint64(res.ShortSubmits)
	for _, failure := range res.Failed {
		if errors.Is(failure.Err, futex.ErrFault) {
			continue
		}
		// If futex(2) accepts what the ring refused, the ring is at fault
		// rather than the entry.
		f.stats.RingWakes--
		if f.sendByFutex(wakes[failure.Index]) && err == nil {
			err = fmt.Errorf("wake: the ring refused a valid wake: %w", failure.Err)
		}
	}
	if err != nil {
		b.fallBack(err)
	}
	return wakes[res.Taken:]
}

// fallBack gives up the ring for good.
func (b *Backend) fallBack(cause error) {
	b.status.Store(&Status{Kind: Futex, Reason: reasonFor(cause), Err: cause})
	_ = b.ring.close() // cause is the error worth reporting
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
