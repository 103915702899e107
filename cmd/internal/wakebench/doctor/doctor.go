//go:build linux

package doctor

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// Write examines the machine and writes its findings to w. It is an error if
// processes cannot share an anonymous segment, or if the library cannot wake as
// it is configured. Whatever else is missing is only a finding.
func Write(w io.Writer, version string) error {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	env := result.NewFile(version).Env
	t.row("wakebench", "%s, %s, %s", env.Version, env.Go, env.Arch)
	t.row("kernel", "%s, %d CPUs", env.Kernel, env.CPUs)

	segmentErr := t.segments()
	t.deaths()
	wakeErr := t.wakes(segmentErr == nil)
	t.limits()
	return errors.Join(t.Flush(), segmentErr, wakeErr)
}

type table struct{ *tabwriter.Writer }

func (t table) row(label, format string, args ...any) {
	fmt.Fprintf(t, "%s\t%s\n", label, result.Printable(fmt.Sprintf(format, args...)))
}

func (t table) finding(label, remedyLabel string, f finding) {
	t.row(label, "%v", f)
	if f.Remedy != "" {
		t.row(remedyLabel, "%s", f.Remedy)
	}
}

func (t table) segments() error {
	named, anonymous, inherited := namedTrial.run(), anonymousTrial.run(), descriptorTrial.run()
	switch {
	case named.ok() && anonymous.ok() && inherited.ok():
		t.row("shared segments", "yes")
	case named.ok() || inherited.ok():
		t.row("shared segments", "in part")
	case named.Verdict == unknown || inherited.Verdict == unknown:
		t.row("shared segments", "unknown")
	default:
		t.row("shared segments", "no: the library works only within one process")
	}
	t.finding("named segments", "to fix it", named)
	t.finding("anonymous segments", "to fix it", anonymous)
	t.finding("by descriptor", "to fix it", inherited)

	if !anonymous.ok() {
		return errors.New(anonymous.Detail)
	}
	return inherited.err()
}

func (t table) deaths() {
	notice := noticeTrial.run()
	if notice.Verdict == no {
		notice.Detail += "; a poll finds a dead peer within a second, not within milliseconds"
	}
	t.finding("death notices", "to fix it", notice)
}

func (t table) wakes(haveSegments bool) error {
	ring := ringTrial.run()
	t.finding("io_uring wakes", "to get them", ring)
	t.finding("io_uring writes", "to get them", writeTrial.run())
	switch {
	case !haveSegments:
		t.row("modes", "none without an anonymous segment, attached by descriptor")
	case ring.ok():
		t.row("modes", "%s", strings.Join(wakebench.ModeNames(), ", "))
	case ring.Verdict == no:
		t.row("modes", "per-waiter, doorbell-futex, auto, auto-futex (batched and doorbell need io_uring wakes)")
	default:
		t.row("modes", "per-waiter, doorbell-futex (name them with --mode, or wakebench tries io_uring)")
	}

	pick := pickTrial.run()
	switch pick.Verdict {
	case yes:
		t.row("auto picks", "%s", pick.Detail)
	case unknown:
		t.row("auto picks", "%v", pick)
	default:
		t.row("auto picks", "nothing: %s", pick.Detail)
	}
	t.row("to change it", "set WAKEUP_BACKEND to auto, ring or futex")
	return pick.err()
}

func (t table) limits() {
	limits := wakebench.ReadLimits()
	t.row("io_uring_disabled", "%s", sysctl("kernel.io_uring_disabled"))
	if filtered() {
		t.row("seccomp", "a filter is in force")
	} else {
		t.row("seccomp", "no filter")
	}
	t.row("locked memory", "%s (ulimit -l)", lockedMemory())
	left, remedy := threads(limits.Threads)
	t.row("threads left", "%s", left)
	if remedy != "" {
		t.row("to get more", "%s", remedy)
	}
	t.row("memory left", "%s", limit(limits.Memory, 1<<20, " MiB"))
	t.row("descriptors", "%s", limit(limits.Files, 1, ""))
}
