//go:build linux

package doctor

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/waketest"
	"github.com/wakeup/wakeup/shm"
)

func TestEveryKindOfSegmentIsTried(t *testing.T) {
	withOwnMounts(t, func() {
		passes(t).says(`shared segments +yes`, `named segments +yes`, `anonymous segments +yes`, `by descriptor +yes`).omits("to fix it")
	})
}

func TestUnusableDevShm(t *testing.T) {
	for name, c := range map[string]struct {
		flags           uintptr
		options, remedy string
	}{
		"read-only": {unix.MS_RDONLY, "", `mount a tmpfs .* may write`},
		"full":      {0, "nr_inodes=1", `free or enlarge`},
	} {
		t.Run(name, func(t *testing.T) {
			withOwnMounts(t, func() {
				must(t, unix.Mount("tmpfs", "/dev/shm", "tmpfs", c.flags, c.options))
				passes(t).says(`shared segments +in part`, `named segments +no: .*\nto fix it +`+c.remedy, `by descriptor +yes`)
			})
		})
	}
}

func TestWithoutProc(t *testing.T) {
	withOwnMounts(t, func() {
		must(t, unix.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
		e := errs(t).says(`modes +none`, `named segments .*\nto fix it +mount /proc`, `death notices .*\nto fix it +mount /proc`)
		if !filtered() {
			e.says(`shared segments +no`)
		}
	})
}

func TestOnlyNamedSegments(t *testing.T) {
	withOwnMounts(t, func() {
		waketest.Refuse(t, unix.SYS_MEMFD_CREATE, unix.ENOSYS)
		errs(t).says(`shared segments +in part`, `anonymous segments +no: .*\nto fix it .*allow memfd_create`,
			`by descriptor +yes`, `death notices +unknown`, `modes +none`)
	})
}

func TestNoSegmentAtAll(t *testing.T) {
	child.Isolate(t, func() {
		t.Setenv("WAKEUP_BACKEND", "auto")
		waketest.Refuse(t, unix.SYS_FALLOCATE, unix.EPERM)
		waketest.Refuse(t, unix.SYS_IO_URING_SETUP, unix.EPERM)
		errs(t).says(`shared segments +no`, `named segments +no`, `anonymous segments +no`, `by descriptor +no`,
			`to fix it .*fallocate`, `modes +none`).omits("everything")
	})
}

func init() { trials = append(trials, dyingTrial) }

var dyingTrial = trial{name: "dying", try: func(scratch string) finding {
	if _, err := shm.Create(scratch, shm.Config{Size: segmentSize}); err != nil {
		return fails(err, "")
	}
	return tryRing("")
}}

func TestKilledTrialLeavesNoSegmentAndNoCore(t *testing.T) {
	withOwnMounts(t, func() {
		t.Chdir("/dev/shm") // where a core file would go
		var core unix.Rlimit
		must(t, unix.Getrlimit(unix.RLIMIT_CORE, &core))
		must(t, unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: core.Max, Max: core.Max}))
		waketest.Filter(t, unix.SYS_IO_URING_SETUP, unix.SECCOMP_RET_KILL_PROCESS)
		if f := dyingTrial.run(); f.Verdict != fatal {
			t.Error(f)
		}
	})
}
