//go:build linux

package wakebench

import (
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The largest run that is accepted on any machine.
const (
	MaxClients = 1_000_000
	MaxProcs   = 1000
	MaxPayload = 16 << 20
)

// A Limit is how much of something is left, and which setting says so.
type Limit struct {
	Left   int64
	Source string // empty if nothing limits it
}

func (l *Limit) lower(left int64, source string) {
	if left < l.Left {
		*l = Limit{max(left, 0), source}
	}
}

// Limits are what this machine leaves for a run.
type Limits struct {
	Threads, Memory, Files Limit

	// These bind each process, and are what one as large as this may add.
	addressSpace, data Limit
	// fileSize binds the segment, which is a file.
	fileSize Limit
	runtime  goRuntime
}

// ReadLimits reads the kernel's, the cgroup's and this process's limits. One
// that cannot be read is taken as absent.
func ReadLimits() Limits {
	none := Limit{Left: math.MaxInt64}
	l := Limits{Threads: none, Memory: none, Files: none, addressSpace: none, data: none, fileSize: none}
	self, _ := os.ReadFile("/proc/self/status")
	l.runtime = readGoRuntime(self)

	var inUse int64 // the fourth field of loadavg is "running/all"
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		_, all, _ := strings.Cut(string(load), "/")
		_, _ = fmt.Sscan(all, &inUse)
	}
	for _, name := range []string{"threads-max", "pid_max"} {
		if n, ok := readNumber("/proc/sys/kernel/" + name); ok {
			l.Threads.lower(n-inUse, "sysctl kernel."+name)
		}
	}
	if n, ok := softLimit(unix.RLIMIT_NPROC); ok && !isMachinesRoot() {
		l.Threads.lower(n-usersThreads(), "ulimit -u")
	}
	if n, ok := softLimit(unix.RLIMIT_AS); ok {
		l.addressSpace.lower(n-procNumber(self, "VmSize")<<10, "ulimit -v")
	}
	if n, ok := softLimit(unix.RLIMIT_DATA); ok {
		l.data.lower(n-procNumber(self, "VmData")<<10, "ulimit -d")
	}
	if n, ok := softLimit(unix.RLIMIT_FSIZE); ok {
		l.fileSize.lower(n, "ulimit -f")
	}
	if n, ok := softLimit(unix.RLIMIT_NOFILE); ok {
		l.Files.lower(n, "ulimit -n")
	}
	if info, err := os.ReadFile("/proc/meminfo"); err == nil {
		if kib := procNumber(info, "MemAvailable"); kib > 0 {
			l.Memory.lower(kib<<10, "MemAvailable")
		}
	}
	l.lowerToCgroup()
	return l
}

func (l *Limits) lowerToCgroup() {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for group := path.Join("/", procField(groups, "0:")); ; group = path.Dir(group) {
		dir := path.Join("/sys/fs/cgroup", group)
		if n, ok := readNumber(dir + "/pids.max"); ok {
			inUse, _ := readNumber(dir + "/pids.current")
			l.Threads.lower(n-inUse, "the cgroup's pids.max")
		}
		if n, ok := readNumber(dir + "/memory.max"); ok {
			l.Memory.lower(n, "the cgroup's memory.max")
		}
		if group == "/" {
			return
		}
	}
}

// isMachinesRoot is false for the root of a user namespace, whom ulimit -u binds.
func isMachinesRoot() bool {
	uids, _ := os.ReadFile("/proc/self/uid_map")
	var inside, outside int64
	_, _ = fmt.Sscan(string(uids), &inside, &outside)
	return os.Geteuid() == 0 && outside == 0
}

// usersThreads counts those that already count against ulimit -u.
func usersThreads() (threads int64) {
	realUID := strconv.Itoa(os.Getuid()) + "\t"
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); strings.HasPrefix(procField(status, "Uid"), realUID) {
			threads += procNumber(status, "Threads")
		}
	}
	return threads
}

// A goRuntime is what this binary's threads cost on this machine.
type goRuntime struct {
	maxProcs int64
	threads  int64 // that this process has now
	// In a binary that links the C library, that makes the threads. Each reserves
	// a whole stack, and the first few a malloc arena. Otherwise these are 0.
	cStack, cArenas int64
}

func readGoRuntime(status []byte) goRuntime {
	r := goRuntime{maxProcs: int64(runtime.GOMAXPROCS(0)), threads: procNumber(status, "Threads")}
	if runtime.NumCgoCall() > 0 { // the runtime makes one as it starts
		r.cStack, r.cArenas = 2<<20, 8*int64(runtime.NumCPU()) // glibc's defaults
		if n, ok := softLimit(unix.RLIMIT_STACK); ok {
			r.cStack = n
		}
	}
	return r
}

func readNumber(file string) (int64, bool) {
	text, _ := os.ReadFile(file)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}

func softLimit(resource int) (int64, bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(resource, &limit)
	return int64(limit.Cur), err == nil && limit.Cur <= math.MaxInt64
}
