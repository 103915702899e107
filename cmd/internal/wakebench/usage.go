//go:build linux

package wakebench

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// usage is what one process had consumed at one moment.
type usage struct {
	At       int64 // by Now
	CPUNS    int64
	Switches int64
	// Threads stands for the peak, since the Go runtime keeps its threads.
	Threads int
	PeakRSS int64
}

func readUsage() (usage, error) {
	var ru unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &ru); err != nil {
		return usage{}, fmt.Errorf("getrusage: %w", err)
	}
	u := usage{At: Now(), CPUNS: ru.Utime.Nano() + ru.Stime.Nano(), Switches: ru.Nvcsw + ru.Nivcsw}
	// ru.Maxrss will not do: it survives exec, so it starts at the parent's.
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return usage{}, err
	}
	u.Threads = int(procNumber(status, "Threads"))
	u.PeakRSS = procNumber(status, "VmHWM") << 10
	return u, nil
}

// proportionalMemory returns the processes' memory, with each page divided among those
// that map it. It returns 0 if the kernel withholds any one's.
func proportionalMemory(procs []*process) (bytes int64) {
	for _, p := range procs {
		proc, err := procfs.NewProc(p.cmd.Process.Pid)
		if err != nil {
			return 0
		}
		memory, err := proc.ProcSMapsRollup()
		if err != nil {
			return 0
		}
		bytes += int64(memory.Pss)
	}
	return bytes
}

// procField returns the value on the line "key: value" of a file in /proc.
func procField(file []byte, key string) string {
	for line := range strings.Lines(string(file)) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procNumber returns a field without its unit, or 0 if it is absent.
func procNumber(file []byte, key string) int64 {
	digits, _, _ := strings.Cut(procField(file, key), " ")
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}
