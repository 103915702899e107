package segment

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns what all of a process's threads have used, to the nanosecond. It needs no permission.
func cpuTime(pid int) (time.Duration, error) {
	const sched = 2 // CPUCLOCK_SCHED, as clock_getcpuclockid(3) chooses
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|sched), &used)
	return time.Duration(used.Nano()), err
}
