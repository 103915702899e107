//go:build linux

package doctor

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

const polled = `death notices +no: .*a poll finds .*\nto fix it +`

func TestDeathNoticeArrives(t *testing.T) { passes(t).says(`death notices +yes`) }

func TestInotifyUnderAFilter(t *testing.T) {
	for name, c := range map[string]struct {
		call   uint32
		errno  unix.Errno
		remedy string
	}{
		"refused":  {unix.SYS_INOTIFY_INIT1, unix.EPERM, `.*allow inotify_init1`},
		"no event": {unix.SYS_INOTIFY_ADD_WATCH, 0, `run outside the sandbox`}, // succeeds, and watches nothing
	} {
		t.Run(name, func(t *testing.T) {
			child.Isolate(t, func() {
				waketest.Refuse(t, c.call, c.errno)
				passes(t).says(polled+c.remedy, `shared segments +yes`)
			})
		})
	}
}

func TestInotifyUsedUp(t *testing.T) {
	testenv.Guest(t)
	for _, name := range []string{"fs.inotify.max_user_instances", "fs.inotify.max_user_watches"} {
		t.Run(name, func(t *testing.T) {
			setSysctl(t, name, "0")
			passes(t).says(polled+`raise sysctl `+name+` \(now 0\)`, `shared segments +yes`)
		})
	}
}
