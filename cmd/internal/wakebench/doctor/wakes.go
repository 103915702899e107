//go:build linux

package doctor

import (
	"errors"
	"os"
	"strings"

	"github.com/wakeup/wakeup/uring"
	"github.com/wakeup/wakeup/wake"
)

const (
	allowRing = "let the seccomp filter allow io_uring_setup and io_uring_enter"
	avoidRing = allowRing + "; until then set WAKEUP_BACKEND=futex, or have the filter return an error (SystemCallErrorNumber=EPERM in systemd)"
)

var (
	ringTrial  = trial{"ring", tryRing, avoidRing}
	writeTrial = trial{"write", tryWrite, avoidRing}
	pickTrial  = trial{"pick", tryPick, avoidRing}
)

func tryRing(string) finding {
	s, err := status(wake.Auto)
	switch {
	case err != nil:
		return fails(err, noRemedy)
	case s.Kind != wake.Ring:
		return fails(s.Err, ringRemedy(s.Reason, filtered(), sysctl("kernel.io_uring_disabled")))
	}
	return works("a real wake went through a ring")
}

// tryWrite gives no remedy, since whatever gets the ring's wakes gets these too.
func tryWrite(string) finding {
	ring, err := uring.New(1)
	if err == nil {
		err = errors.Join(ring.ProbePipes(), ring.Close())
	}
	if err != nil {
		return fails(err, "")
	}
	return works("a real write to a pipe went through a ring, as a lone waiter's wake does")
}

func tryPick(string) finding {
	s, err := status(wake.Default)
	switch setting := os.Getenv("WAKEUP_BACKEND"); {
	case err != nil:
		return fails(err, "")
	case s.Kind == wake.Futex && s.Reason == wake.ReasonNone:
		return works("futex(2), because WAKEUP_BACKEND=" + setting)
	case s.Reason == wake.ReasonNoFutexWake && tryWrite("").ok():
		return works("futex(2), because there are no io_uring wakes; io_uring for large batches of writes to pipes")
	case s.Kind == wake.Futex:
		return works("futex(2), because there are no io_uring wakes")
	case setting == "" || setting == wake.Auto.String():
		return works("io_uring for large batches; futex(2) for small ones, where a ring saves nothing")
	default:
		return works("io_uring for every batch, because WAKEUP_BACKEND=" + setting)
	}
}

func status(kind wake.Kind) (wake.Status, error) {
	backend, err := wake.New(wake.Config{Kind: kind})
	if err != nil {
		return wake.Status{}, err
	}
	return backend.Status(), backend.Close()
}

// ringRemedy is given the value of kernel.io_uring_disabled.
func ringRemedy(reason wake.Reason, filtered bool, disabled string) string {
	switch reason {
	case wake.ReasonNoRing, wake.ReasonDenied:
		return strings.Join(unblockRing(reason, filtered, disabled), "; ")
	case wake.ReasonNoFutexWake:
		return "use Linux 6.7 or newer, and not gVisor"
	case wake.ReasonMemoryLimit:
		return "raise ulimit -l; all of a user's rings count against it"
	case wake.ReasonDescriptorLimit:
		return moreFiles
	}
	return noRemedy
}

// unblockRing names every obstacle in sight, since the first hides the others.
// A filter chooses its own error, so ENOSYS says nothing about the kernel.
func unblockRing(reason wake.Reason, filtered bool, disabled string) (steps []string) {
	if filtered {
		steps = append(steps, allowRing+", which the default profiles of Docker and Podman do not")
	}
	switch disabled {
	case "1":
		steps = append(steps, "join the group in sysctl kernel.io_uring_group, or set kernel.io_uring_disabled=0")
	case "2":
		steps = append(steps, "set sysctl kernel.io_uring_disabled=0")
	case noSetting: // every kernel with ring wakes has it
		steps = append(steps, "use Linux 6.7 or newer, built with CONFIG_IO_URING, and not gVisor")
	}
	switch {
	case steps != nil:
		return steps
	case reason == wake.ReasonDenied:
		return []string{"let the security module, such as SELinux, allow io_uring"}
	}
	return []string{"run outside the sandbox that hides io_uring"}
}
