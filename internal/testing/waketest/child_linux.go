package waketest

// The use of unsafe here passes the kernel a filter, which it copies during the
// call.

import (
	"bytes"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Refuse installs a seccomp filter under which one system call fails with errno,
// on every thread. Call it only under child.Isolate.
func Refuse(t testing.TB, call uint32, errno unix.Errno) {
	t.Helper()
	Filter(t, call, unix.SECCOMP_RET_ERRNO|uint32(errno))
}

// Filter is Refuse with any of seccomp's actions.
func Filter(t testing.TB, call, action uint32) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: action},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // no_new_privs belongs to a thread
	defer runtime.UnlockOSThread()
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	thread, _, e := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if e != 0 || thread != 0 {
		t.Fatalf("seccomp: %v (thread %d)", e, thread)
	}
}

// Limit lowers a resource limit, and gives up root, which is exempt from some.
// Call it only under child.Isolate.
func Limit(t testing.TB, resource int, limit uint64) {
	t.Helper()
	var current unix.Rlimit
	must(t, unix.Getrlimit(resource, &current))
	limit = min(limit, current.Max)
	must(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}))
	if os.Getuid() == 0 {
		const nobody = 65534
		must(t, syscall.Setgid(nobody))
		must(t, syscall.Setuid(nobody))
	}
}

// Rings returns how many io_uring descriptors and mappings the process holds.
func Rings(t testing.TB) (descriptors, mappings int) {
	t.Helper()
	const name = "[io_uring]"
	fds, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, fd := range fds {
		if target, err := os.Readlink("/proc/self/fd/" + fd.Name()); err == nil && strings.Contains(target, name) {
			descriptors++
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return descriptors, bytes.Count(maps, []byte(name))
}
