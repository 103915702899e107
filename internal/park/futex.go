package park

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
)

// maxThreads caps the threads that may block in this library at once. The Go
// runtime aborts a process at 10,000.
const maxThreads = 8192

var threads atomic.Int32

func reserveThreads(n int32) error {
	if threads.Add(n) > maxThreads {
		threads.Add(-n)
		return fmt.Errorf("%w: the limit is %d per process", ErrTooManyThreads, maxThreads)
	}
	return nil
}

func releaseThreads(n int32) { threads.Add(-n) }

// waitFutex sleeps while word holds expect. It may return for no reason.
func waitFutex(word *atomic.Uint32, expect uint32, scope futex.Scope) error {
	hook.At("futex.wait.entered")
	err := futex.Wait(word, expect, scope, time.Time{})
	if err == nil || errors.Is(err, futex.ErrValueChanged) || errors.Is(err, futex.ErrInterrupted) {
		return nil
	}
	return err
}

// wakeFutex wakes up to n sleepers now. On an aligned word it can fail only
// because the memory is gone, and then nobody here sleeps on it.
func wakeFutex(word *atomic.Uint32, n int, scope futex.Scope) {
	_, _ = futex.Wake(word, n, scope)
}

// A Futex is a shared word that is not a slot's, for wakers that have no set.
type Futex interface {
	Word() *atomic.Uint32
	// Interrupt gives the word a value that it has not had, and wakes its sleepers.
	Interrupt()
}

// AwaitFutex is Await for a thread that sleeps on f in place of its slot. check
// says whether the wait is over and, if not, the value to sleep on. f is not
// used after AwaitFutex returns.
func AwaitFutex(ctx context.Context, c Call, f Futex, check func() (expect uint32, done bool)) (err error) {
	s, done := c.slot, false
	if s.expect, done = check(); done {
		return nil
	}
	if err := reserveThreads(1); err != nil {
		return err
	}
	defer releaseThreads(1)
	s.setFutex(f)
	defer s.setFutex(nil)
	for !done {
		cancelled := s.watchContext(ctx, asThread)
		hook.At("slot.futex.checked")
		// A cancellation or a Close after this changes the word that check has read.
		if err := s.ended(ctx); err != nil {
			return s.countEnd(err)
		}
		s.cell.word.Or(uint64(asThread)) // only so that it counts as asleep
		s.sleeps++
		if err := s.sleep(ctx, asThread, cancelled); err != nil {
			return err
		}
		s.expect, done = check()
	}
	s.set.countFlush(1, 0) // its waker could not
	return nil
}

func (s *Slot) setFutex(f Futex) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.futex = f
}

// interruptFutex reports false if the owner is not in AwaitFutex.
func (s *Slot) interruptFutex() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.futex != nil {
		s.futex.Interrupt()
	}
	return s.futex != nil
}
