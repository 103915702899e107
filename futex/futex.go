// Package futex puts threads to sleep on a 32-bit word and wakes them, through
// Linux's futex(2).
//
// The word is the only truth. A wait may end for no reason and a wake may find
// nobody, so a waker changes the word before it wakes, and a waiter rereads it
// after every return. Waits and wakes order no memory; the atomic operations on
// the word do.
//
// A goroutine in [Wait] holds an operating-system thread, and by default the Go
// runtime aborts at 10,000 threads. Within one process a channel is usually the
// better tool.
//
// The kernel knows a word by its address, so passing a variable to this package
// moves it to the heap, where it stays put. The calls themselves do not
// allocate. On other systems they return [errors.ErrUnsupported].
package futex

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
)

// Scope says who may use a word. Its waiters and wakers must agree: a wake in
// one scope silently misses a waiter in the other.
type Scope uint8

const (
	// Private is for a word that only one process uses.
	Private Scope = iota
	// Shared is for a word in memory that several processes map.
	Shared
)

const (
	// All is the count that wakes every waiter.
	All = math.MaxInt32
	// AnyBits is the mask that matches every other mask.
	AnyBits = math.MaxUint32
)

var (
	// ErrValueChanged means that the word did not hold the expected value, so
	// the caller never slept.
	ErrValueChanged = errs.New("futex: word does not hold the expected value")
	// ErrTimeout means that the deadline passed.
	ErrTimeout = errs.New("futex: deadline passed")
	// ErrInterrupted means that a signal ended the wait. Reread the word and
	// wait again.
	ErrInterrupted = errs.New("futex: interrupted by a signal")
	// ErrFault means that the word is not mapped. A waker can meet it
	// harmlessly, when the waiter saw the new value and unmapped the word first.
	ErrFault = errs.New("futex: word is not mapped")

	errScope     = errors.New("futex: scope is neither Private nor Shared")
	errEmptyMask = errors.New("futex: mask has no bit set")
)

// Wait sleeps until a wake, provided that word holds expect. The comparison and
// the sleep are one step, so a wake that follows a change is never missed. A nil
// result does not prove that the word changed.
//
// The zero deadline means none. Any other is turned into a span on entry and
// timed on the monotonic clock. With a past deadline Wait does not sleep: it
// returns [ErrValueChanged] if the word differs and [ErrTimeout] otherwise.
func Wait(word *atomic.Uint32, expect uint32, scope Scope, deadline time.Time) error {
	return WaitBitset(word, expect, scope, deadline, AnyBits)
}

// WaitBitset is [Wait] for only those wakes whose mask shares a bit with mask,
// which must not be zero.
func WaitBitset(word *atomic.Uint32, expect uint32, scope Scope, deadline time.Time, mask uint32) error {
	if err := validate(scope, mask); err != nil {
		return err
	}
	if kernel := hook.Kernel(); kernel != nil {
		kernel.Wait(word, expect)
		return nil
	}
	return wait(word, expect, scope, deadline, mask)
}

// Wake wakes at most n of the threads asleep on word and returns how many it
// woke. A count of zero or less wakes nobody, and one above [All] means All.
func Wake(word *atomic.Uint32, n int, scope Scope) (int, error) {
	return WakeBitset(word, n, scope, AnyBits)
}

// WakeBitset is [Wake] for only those waiters whose mask shares a bit with mask,
// which must not be zero.
func WakeBitset(word *atomic.Uint32, n int, scope Scope, mask uint32) (int, error) {
	if err := validate(scope, mask); err != nil {
		return 0, err
	}
	// The kernel would wake one waiter for a count that is zero, negative, or
	// becomes so when cut to 32 bits.
	if n <= 0 {
		return 0, nil
	}
	if kernel := hook.Kernel(); kernel != nil {
		return kernel.Wake(word, n), nil
	}
	return wake(word, min(n, All), scope, mask)
}

func validate(scope Scope, mask uint32) error {
	if scope > Shared {
		return errScope
	}
	if mask == 0 {
		return errEmptyMask
	}
	return nil
}
