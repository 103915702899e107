//go:build linux

package doctor

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// Write examines the machine and writes its findings to w. A missing ring is a
// finding. It is an error if the library cannot work as it is configured.
func Write(w io.Writer, version string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(label, format string, args ...any) {
		fmt.Fprintf(table, "%s\t%s\n", label, result.Printable(fmt.Sprintf(format, args...)))
	}
	env := result.NewFile(version).Env
	row("wakebench", "%s, %s, %s", env.Version, env.Go, env.Arch)
	row("kernel", "%s, %d CPUs", env.Kernel, env.CPUs)

	segmentErr := trySegment()
	if segmentErr != nil {
		row("shared segments", "no: %v", segmentErr)
	} else {
		row("shared segments", "yes")
	}

	ring, err := status(wake.Auto)
	if err != nil {
		return err
	}
	if ring.Kind == wake.Ring {
		row("io_uring wakes", "yes: a real wake went through a ring")
		row("modes", "%s", strings.Join(wakebench.ModeNames(), ", "))
	} else {
		row("io_uring wakes", "no: %v", ring.Err)
		row("to get them", "%s", remedy(ring.Reason))
		row("modes", "per-waiter, doorbell-futex, auto (batched and doorbell need io_uring wakes)")
	}

	picked, pickErr := status(wake.Default)
	setting := os.Getenv("WAKEUP_BACKEND")
	switch {
	case pickErr != nil:
		row("auto picks", "nothing: %v", pickErr)
	case picked.Kind == wake.Futex && picked.Reason == wake.ReasonNone:
		row("auto picks", "futex(2), because WAKEUP_BACKEND=%s", setting)
	case picked.Kind == wake.Futex:
		row("auto picks", "futex(2), because there are no io_uring wakes; everything still works")
	case setting == "" || setting == wake.Auto.String():
		row("auto picks", "io_uring for large batches; futex(2) for small ones, where a ring saves nothing")
	default:
		row("auto picks", "io_uring for every batch, because WAKEUP_BACKEND=%s", setting)
	}
	row("to change it", "set WAKEUP_BACKEND to auto, ring or futex")

	limits := wakebench.ReadLimits()
	row("io_uring_disabled", "%s", sysctl("kernel/io_uring_disabled"))
	row("seccomp", "%s", seccomp())
	row("locked memory", "%s (ulimit -l)", lockedMemory())
	row("threads left", "%s; one process may block %d in waits", limit(limits.Threads, 1, ""), sema.MaxThreads)
	row("memory left", "%s", limit(limits.Memory, 1<<20, " MiB"))
	row("descriptors", "%s", limit(limits.Files, 1, ""))

	for _, err := range []error{table.Flush(), segmentErr, pickErr} {
		if err != nil {
			return err
		}
	}
	return nil
}

func trySegment() error {
	seg, err := shm.CreateAnonymous(4096)
	if err != nil {
		return err
	}
	return seg.Close()
}

func status(kind wake.Kind) (wake.Status, error) {
	backend, err := wake.New(wake.Config{Kind: kind})
	if err != nil {
		return wake.Status{}, err
	}
	return backend.Status(), backend.Close()
}

func remedy(reason wake.Reason) string {
	switch reason {
	case wake.ReasonNoRing:
		return "use a kernel built with CONFIG_IO_URING, outside sandboxes that lack it, such as gVisor"
	case wake.ReasonNoFutexWake:
		return "use Linux 6.7 or newer"
	case wake.ReasonDenied:
		return "set sysctl kernel.io_uring_disabled=0; in a container, let the seccomp profile allow io_uring_setup and io_uring_enter"
	case wake.ReasonMemoryLimit:
		return "raise ulimit -l; all of a user's rings count against it"
	case wake.ReasonDescriptorLimit:
		return "raise ulimit -n"
	default:
		return "no remedy is known for this error"
	}
}

func sysctl(name string) string {
	value, err := os.ReadFile("/proc/sys/" + name)
	if err != nil {
		return "no such setting"
	}
	return strings.TrimSpace(string(value))
}

func seccomp() string {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode != 0 {
		return "a filter is in force"
	}
	return "no filter"
}

func lockedMemory() string {
	var l unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &l); err != nil {
		return err.Error()
	}
	if l.Cur == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return strconv.FormatUint(l.Cur>>10, 10) + " KiB"
}

func limit(l wakebench.Limit, scale int64, unit string) string {
	if l.Source == "" {
		return "no limit found"
	}
	return fmt.Sprintf("%d%s (%s)", l.Left/scale, unit, l.Source)
}
