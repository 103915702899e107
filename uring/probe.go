package uring

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/wakeup/wakeup/futex"
)

// Probe reports whether this process can wake futexes through io_uring, by
// creating a ring and sending a real wake. A version number cannot tell: a
// sysctl, a seccomp filter or a resource limit may each forbid it.
//
// The error wraps [ErrNoFutexWake] if the kernel is too old, and otherwise the
// [syscall.Errno] of the call that was refused.
func Probe() error {
	r, err := New(1)
	if err != nil {
		return err
	}
	return errors.Join(r.Probe(), r.Close())
}

// Probe sends one wake, to a word on which nobody sleeps, and reports as the
// function [Probe] does.
func (r *Ring) Probe() error {
	res, err := r.Submit([]Wake{{Word: new(atomic.Uint32), N: 1, Scope: futex.Private}})
	switch {
	case err != nil || len(res.Failed) == 0:
		return err
	case errors.Is(res.Failed[0].Err, syscall.EINVAL):
		return fmt.Errorf("uring: %w", ErrNoFutexWake)
	}
	return fmt.Errorf("uring: trial wake: %w", res.Failed[0].Err)
}

// ProbePipes writes to a pipe of its own, and reports whether the ring did that at once.
func (r *Ring) ProbePipes() error {
	ends, closeBoth, err := trialPipe()
	if err != nil {
		return fmt.Errorf("uring: trial write: %w", err)
	}
	defer closeBoth()
	res, err := r.SubmitWithPipes(nil, ends[1:])
	if err != nil || len(res.Failed) == 0 {
		return err
	}
	return fmt.Errorf("uring: trial write: %w", res.Failed[0].Err)
}
