//go:build linux

package segment_test

import (
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

const (
	mib       = 1 << 20
	vmSysctls = "/proc/sys/vm/"
)

// procBytes returns a figure that a file of /proc gives in kB.
func procBytes(path, name string) int {
	match := regexp.MustCompile(`(?m)^` + name + `:\s+(\d+) kB`).FindSubmatch(must(os.ReadFile(path)))
	return must(strconv.Atoi(string(match[1]))) << 10
}

func ownBytes(name string) int     { return procBytes("/proc/self/status", name) }
func machineBytes(name string) int { return procBytes("/proc/meminfo", name) }

// lowerLimit sets a soft limit of an isolated process, until lift.
func lowerLimit(t *testing.T, resource, to int) (lift func()) {
	var old unix.Rlimit
	check(t, unix.Getrlimit(resource, &old))
	check(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: uint64(to), Max: old.Max}))
	return func() { check(t, unix.Setrlimit(resource, &old)) }
}

// isolateWithSteadyRuntime runs body in a child whose runtime has mapped its heap
// already, so that what body maps is all that counts.
func isolateWithSteadyRuntime(t *testing.T, body func()) {
	if hook.Race {
		t.Skip("the race detector maps memory of its own")
	}
	child.Isolate(t, func() {
		runtime.KeepAlive(make([]byte, 16*mib))
		runtime.GC()
		body()
	})
}

func leaveAddressSpace(t *testing.T, spare int) (lift func()) {
	return lowerLimit(t, unix.RLIMIT_AS, ownBytes("VmSize")+spare)
}

// isolateInGuest runs body in a child that may call leaveCommit, or run the guest
// out of memory. However it ends, the guest is left as it was.
func isolateInGuest(t *testing.T, body func()) {
	testenv.Guest(t)
	// Writing the ratio also clears overcommit_kbytes.
	for _, name := range []string{"overcommit_ratio", "overcommit_memory", "user_reserve_kbytes"} {
		old := must(os.ReadFile(vmSysctls + name))
		t.Cleanup(func() { check(t, os.WriteFile(vmSysctls+name, old, 0)) })
	}
	child.Isolate(t, func() {
		writeNumber(t, "/proc/self/oom_score_adj", 1000)
		body()
	})
}

// leaveCommit makes the guest refuse to promise more than spare further bytes.
func leaveCommit(t *testing.T, spare int) {
	testenv.Guest(t)
	writeNumber(t, vmSysctls+"user_reserve_kbytes", 0)
	writeNumber(t, vmSysctls+"overcommit_kbytes", (machineBytes("Committed_AS")+spare)>>10)
	writeNumber(t, vmSysctls+"overcommit_memory", 2)
}

func writeNumber(t *testing.T, path string, n int) {
	check(t, os.WriteFile(path, []byte(strconv.Itoa(n)), 0))
}

// mountInGuest returns a new file system, which lasts until the test ends.
func mountInGuest(t *testing.T, kind, options string) (dir string) {
	testenv.Guest(t)
	dir = t.TempDir()
	check(t, unix.Mount(kind, dir, kind, 0, options))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}
