//go:build linux

package doctor

import (
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
	"github.com/wakeup/wakeup/wake"
)

func TestFilterThatHidesTheRingAsPodmansDoes(t *testing.T) {
	testenv.Ring(t)
	child.Isolate(t, func() {
		t.Setenv("WAKEUP_BACKEND", "auto")
		waketest.Refuse(t, unix.SYS_IO_URING_SETUP, unix.ENOSYS)
		passes(t).says(`io_uring wakes +no: .*\nto get them .*seccomp.*Podman`, `auto picks +futex`).omits("CONFIG_IO_URING")
	})
}

func TestFilterThatKills(t *testing.T) {
	for name, c := range map[string]struct {
		action uint32
		victim string
	}{
		"thread":  {unix.SECCOMP_RET_KILL_THREAD, "thread"},
		"process": {unix.SECCOMP_RET_KILL_PROCESS, "process"},
		"trap":    {unix.SECCOMP_RET_TRAP, "process"},
	} {
		t.Run(name, func(t *testing.T) {
			child.Isolate(t, func() {
				waketest.Filter(t, unix.SYS_IO_URING_SETUP, c.action)
				killed := `io_uring wakes +no: a seccomp filter kills the ` + c.victim + `.*\nto get them .*WAKEUP_BACKEND=futex`
				t.Setenv("WAKEUP_BACKEND", "")
				errs(t).says(killed, `auto picks +nothing: .*kills`, `modes .*--mode`, `shared segments +yes`)
				t.Setenv("WAKEUP_BACKEND", "futex")
				passes(t).says(killed, `auto picks +futex`)
			})
		})
	}
}

func TestFilterThatAllowsTheRing(t *testing.T) {
	testenv.Ring(t)
	child.Isolate(t, func() {
		waketest.Filter(t, unix.SYS_REBOOT, unix.SECCOMP_RET_KILL_PROCESS)
		passes(t).says(`io_uring wakes +yes`, `death notices +yes`, `seccomp +a filter`)
	})
}

func TestRingDisabledBySysctl(t *testing.T) {
	testenv.Guest(t)
	child.Isolate(t, func() {
		if sysctl("kernel.io_uring_disabled") == noSetting {
			passes(t).says(`to get them +use Linux 6.7`)
			return
		}
		setSysctl(t, "kernel.io_uring_disabled", "2")
		passes(t).says(`to get them +set sysctl kernel.io_uring_disabled=0$`)
	})
}

func TestRingRemedyNamesOnlyWhatIsInTheWay(t *testing.T) {
	for _, c := range []struct {
		reason         wake.Reason
		filtered       bool
		disabled, want string
	}{
		{wake.ReasonNoRing, false, noSetting, `^use Linux 6.7.*gVisor$`},
		{wake.ReasonNoRing, true, noSetting, `^let the seccomp.*; use Linux 6.7`},
		{wake.ReasonNoRing, false, "0", `^run outside the sandbox`},
		{wake.ReasonDenied, true, "0", `^let the seccomp[^;]*$`},
		{wake.ReasonDenied, true, "2", `^let the seccomp.*; set sysctl`},
		{wake.ReasonDenied, false, "1", `^join the group`},
		{wake.ReasonDenied, false, "0", `security module`},
	} {
		if got := ringRemedy(c.reason, c.filtered, c.disabled); !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestWritesAreReportedApartFromWakes(t *testing.T) {
	t.Setenv("WAKEUP_BACKEND", "")
	testenv.RingWrites(t)
	if testenv.HasRing(t) {
		defer hook.SetRingFaults(hook.RingFaults{UnknownOpcode: true})()
	}
	if filtered() {
		t.Skip("under a seccomp filter the trials run in other processes, which have no faults set")
	}
	passes(t).says(`io_uring wakes +no`, `io_uring writes +yes`, `auto picks +futex.*io_uring for .*pipes`)
}
