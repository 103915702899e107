//go:build linux

package wakebench

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// epoch is a moment whose reading on CLOCK_MONOTONIC is epochNS. The time
// package reads that clock without a syscall, but gives only differences.
var epoch, epochNS = calibrate()

// calibrate keeps the tightest of a few brackets round a real reading.
func calibrate() (at time.Time, ns int64) {
	tightest := time.Duration(math.MaxInt64)
	for range 16 {
		var ts unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // fails only for an unknown clock
		if width := time.Since(before); width < tightest {
			tightest, at, ns = width, before.Add(width/2), ts.Nano()
		}
	}
	return at, ns
}

// Now returns monotonic nanoseconds that can be compared between processes.
func Now() int64 { return epochNS + int64(time.Since(epoch)) }

// Sleep blocks the calling thread for at least d. An idle Go process would
// round a [time.Sleep] up to a millisecond.
func Sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	left := unix.NsecToTimespec(int64(d))
	for errors.Is(unix.Nanosleep(&left, &left), unix.EINTR) {
	}
}
