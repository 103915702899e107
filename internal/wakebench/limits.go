//go:build linux

package wakebench

import (
	"fmt"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/sema"
)

// The largest run that is accepted on any machine.
const (
	MaxClients = 1_000_000
	MaxProcs   = 1000
	MaxPayload = 16 << 20
)

// Rough costs, for refusing a run that could not fit.
const (
	bytesPerClient    = 8 << 10
	bytesPerDriven    = 256      // a client without a goroutine
	bytesPerThread    = 48 << 10 // with its kernel stack
	bytesPerProcess   = 4 << 20
	threadsPerProcess = 8
	filesPerProcess   = 2 // the supervisor's socket and pidfd
	spareFiles        = 32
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
}

// ReadLimits reads the kernel's, the cgroup's and this process's limits. One
// that cannot be read is taken as absent.
func ReadLimits() Limits {
	none := Limit{Left: math.MaxInt64}
	l := Limits{none, none, none}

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
	if n, ok := softLimit(unix.RLIMIT_NPROC); ok && os.Geteuid() != 0 {
		l.Threads.lower(n, "ulimit -u")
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

// clientMemory includes the request that each client, or each driver, keeps.
func clientMemory(spec Spec) int64 {
	if spec.Async() {
		return int64(spec.Clients)*bytesPerDriven + int64(spec.Hosts())*int64(spec.Payload)
	}
	return int64(spec.Clients) * int64(bytesPerClient+spec.Payload)
}

// admit refuses a run that would exhaust something, and says what.
func (l Limits) admit(spec Spec, segmentSize int) error {
	procs := int64(spec.Procs + 1)
	threads := procs * threadsPerProcess
	advice := "use fewer --clients or --procs"
	if spec.BlocksThreads() {
		advice = "use fewer --clients, or --mode doorbell-futex,doorbell"
		// The leader may block a thread or two of its own.
		if most := sema.MaxThreads - 2; spec.ClientsPerHost() > most {
			return fmt.Errorf("%v: this mode blocks a thread for each client, and a process may have %d: raise --procs, %s",
				spec, most, advice)
		}
		threads += int64(spec.Clients)
	}
	if threads > l.Threads.Left {
		return fmt.Errorf("%v: needs about %d threads, and %s leaves %d: %s",
			spec, threads, l.Threads.Source, l.Threads.Left, advice)
	}
	memory := int64(segmentSize) + clientMemory(spec) + threads*bytesPerThread + procs*bytesPerProcess
	if memory > l.Memory.Left {
		if spec.Payload > 0 {
			advice += ", or a smaller --payload"
		}
		return fmt.Errorf("%v: needs about %d MiB of memory, and %s leaves %d MiB: %s",
			spec, memory>>20, l.Memory.Source, l.Memory.Left>>20, advice)
	}
	if files := procs*filesPerProcess + spareFiles; files > l.Files.Left {
		return fmt.Errorf("%v: needs about %d descriptors, and %s allows %d: use fewer --procs",
			spec, files, l.Files.Source, l.Files.Left)
	}
	return nil
}
