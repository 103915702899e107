//go:build linux

package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/sema"
)

const noSetting = "no such setting"

func sysctl(name string) string {
	value, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if err != nil {
		return noSetting
	}
	return strings.TrimSpace(string(value))
}

func haveProc() bool { return unix.Access("/proc/self/fd", unix.F_OK) == nil }

// filtered reports whether a seccomp filter is in force. A kernel without them
// answers EINVAL; any other error is a filter's own.
func filtered() bool {
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return mode > 0 || err != nil && !errors.Is(err, unix.EINVAL)
}

// refused reports whether err is one that filters commonly return.
func refused(err error) bool { return errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOSYS) }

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

// threads gives a remedy if a task limit would be met before the library's own.
func threads(l wakebench.Limit) (left, remedy string) {
	left = limit(l, 1, "")
	if l.Left > sema.MaxThreads {
		return fmt.Sprintf("%s; one process may block %d in waits", left, sema.MaxThreads), ""
	}
	remedy = "raise " + l.Source
	switch {
	case strings.Contains(l.Source, "ulimit -u"):
		remedy += " (LimitNPROC= in systemd), which all of this user's threads share"
	case strings.Contains(l.Source, "pids.max"):
		remedy += " (TasksMax= in systemd, --pids-limit in Docker and Podman)"
	}
	return fmt.Sprintf("%s; Go aborts a program that needs more, before the library's own limit of %d gives an error", left, sema.MaxThreads),
		remedy + "; or wait as sema.Goroutine, which blocks no thread for each waiter"
}

func limit(l wakebench.Limit, scale int64, unit string) string {
	if l.Source == "" {
		return "no limit found"
	}
	return fmt.Sprintf("%d%s (%s)", l.Left/scale, unit, l.Source)
}
