//go:build linux

package wakebench

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	testchild "github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

func TestUsersThreadsAndStandbysCountAgainstTheTaskLimit(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to become a user whose other threads leave room under the limit")
	}
	testchild.Isolate(t, func() {
		const most = 500
		waketest.Limit(t, unix.RLIMIT_NPROC, most)
		limits := ReadLimits()
		if limits.Threads.Left >= most {
			t.Errorf("%+v, though this process has threads", limits.Threads)
		}
		checkAdmissions(t, limits, []admission{
			{Spec{Workload: "syncrep", Mode: "doorbell", Clients: 1, Procs: 1, Settings: Settings{Standbys: 1}}, ""},
			{Spec{Workload: "syncrep", Mode: "doorbell", Clients: 1, Procs: 1, Settings: Settings{Standbys: 64}}, "ulimit -u leaves"},
		})
	})
}
