//go:build linux

package doctor

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

const aborts = `threads left .*Go aborts.*\nto get more +`

func TestUsersTaskLimit(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to become a user whose other threads leave room under the limit")
	}
	child.Isolate(t, func() {
		waketest.Limit(t, unix.RLIMIT_NPROC, 500)
		passes(t).says(aborts + `raise ulimit -u .*LimitNPROC`)
	})
}

func TestCgroupsTaskLimit(t *testing.T) {
	testenv.Guest(t)
	const root, group = "/sys/fs/cgroup", "/sys/fs/cgroup/doctor"
	must(t, unix.Mount("cgroup2", root, "cgroup2", 0, ""))
	defer func() { must(t, unix.Unmount(root, 0)) }()
	write(t, root+"/cgroup.subtree_control", "+pids")
	must(t, os.Mkdir(group, 0o700))
	defer os.Remove(group)
	write(t, group+"/pids.max", "100")
	write(t, group+"/cgroup.procs", "0")
	defer write(t, root+"/cgroup.procs", "0")
	passes(t).says(aborts + `raise .*pids.max .*TasksMax`)
}

func TestNoRoomForATrialsProcess(t *testing.T) {
	child.Isolate(t, func() {
		waketest.Filter(t, unix.SYS_IO_URING_SETUP, unix.SECCOMP_RET_KILL_PROCESS)
		waketest.Refuse(t, unix.SYS_EXECVE, unix.EAGAIN)
		errs(t).says(`shared segments +unknown`, `io_uring wakes +unknown: .*\nto get them .*task limit`, `auto picks +unknown`).omits("yes")
	})
}
