package waitq

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/block"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
)

// MaxThreads caps the threads that may block in this library at once. The Go
// runtime aborts a process at 10,000.
const MaxThreads = 8192

// ErrTooManyThreads is documented in package sema.
var ErrTooManyThreads = errs.New("wakeup: too many blocked threads")

var threads atomic.Int32

// ReserveThreads counts n more threads that may block.
func ReserveThreads(n int32) error {
	if threads.Add(n) > MaxThreads {
		threads.Add(-n)
		return fmt.Errorf("%w: the limit is %d per process", ErrTooManyThreads, MaxThreads)
	}
	return nil
}

// ReleaseThreads undoes ReserveThreads.
func ReleaseThreads(n int32) { threads.Add(-n) }

// WatchFutex is WaitFutex for a thread that may sleep on behalf of many goroutines.
func WatchFutex(word *atomic.Uint32, expect uint32, scope futex.Scope) error {
	if hook.Kernel() != nil {
		return WaitFutex(word, expect, scope)
	}
	hook.At("futex.wait.entered")
	return block.Watch(word, expect, scope == futex.Private)
}

// WaitFutex sleeps while word holds expect. It may return for no reason.
func WaitFutex(word *atomic.Uint32, expect uint32, scope futex.Scope) error {
	hook.At("futex.wait.entered")
	err := futex.Wait(word, expect, scope, time.Time{})
	if err == nil || errors.Is(err, futex.ErrValueChanged) || errors.Is(err, futex.ErrInterrupted) {
		return nil
	}
	return err
}

// WakeFutex wakes up to n sleepers now. On an aligned word it can fail only
// because the memory is gone, and then nobody here sleeps on it.
func WakeFutex(word *atomic.Uint32, n int, scope futex.Scope) {
	_, _ = futex.Wake(word, n, scope)
}
