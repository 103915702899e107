package wake

import (
	"errors"
	"syscall"

	"github.com/wakeup/wakeup/uring"
)

// Status says how a [Backend] sends large batches of futex wakes, and why. It changes at
// most once, from Ring to Futex. Writes to pipes need no futex opcode, so under
// [ReasonNoFutexWake] they still use the ring.
type Status struct {
	// Kind is Ring or Futex.
	Kind Kind
	// Reason is why the ring was given up. It is zero if the ring is in use or
	// was never wanted.
	Reason Reason
	// Err is the error behind Reason, or nil.
	Err error
}

// Reason is a cause of falling back from the ring to futex(2).
type Reason uint8

const (
	// ReasonNone means that there was no fallback.
	ReasonNone Reason = iota
	// ReasonNoRing means that the kernel or sandbox has no io_uring.
	ReasonNoRing
	// ReasonNoFutexWake means that io_uring cannot wake futexes, as before
	// Linux 6.7.
	ReasonNoFutexWake
	// ReasonDenied means that a seccomp filter, a security module or
	// kernel.io_uring_disabled forbids the ring.
	ReasonDenied
	// ReasonMemoryLimit means that memory ran out, usually RLIMIT_MEMLOCK.
	ReasonMemoryLimit
	// ReasonDescriptorLimit means that file descriptors ran out.
	ReasonDescriptorLimit
	// ReasonRingFailed means that the ring failed in some other way.
	ReasonRingFailed
)

var reasonNames = [...]string{
	ReasonNone:            "none",
	ReasonNoRing:          "no_io_uring",
	ReasonNoFutexWake:     "no_futex_wake",
	ReasonDenied:          "denied",
	ReasonMemoryLimit:     "memory_limit",
	ReasonDescriptorLimit: "descriptor_limit",
	ReasonRingFailed:      "ring_failed",
}

// String returns one of a fixed set of short names, fit for a metric label.
func (r Reason) String() string {
	if int(r) >= len(reasonNames) {
		return "unknown"
	}
	return reasonNames[r]
}

func reasonFor(err error) Reason {
	switch {
	case errors.Is(err, uring.ErrNoFutexWake):
		return ReasonNoFutexWake
	case errors.Is(err, syscall.ENOSYS):
		return ReasonNoRing
	case errors.Is(err, syscall.EPERM), errors.Is(err, syscall.EACCES):
		return ReasonDenied
	case errors.Is(err, syscall.ENOMEM):
		return ReasonMemoryLimit
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return ReasonDescriptorLimit
	}
	return ReasonRingFailed
}
