//go:build linux

package machine

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A machine is busy once other work takes both this much of one processor, and this
// share of them all.
const busyCPUs, busyShare = 0.25, 0.05

// slack is the seconds by which two readings of one processor can be off, since the
// kernel counts in hundredths.
const slack = 0.02

// A Meter finds how much of some processors' time goes to anything but this process
// and the children that it has reaped. The load average cannot: a benchmark raises it.
type Meter struct {
	processors Processors
	average    float64
	start      reading
}

// A reading has totals in seconds.
type reading struct {
	at              time.Time
	idle, used, own float64
}

// StartMeter takes the first reading. Where /proc has no figures, all that follow are 0.
func (ps Processors) StartMeter() Meter {
	m := Meter{processors: ps, start: ps.readTimes()}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if load, err := proc.LoadAvg(); err == nil {
			m.average = load.Load1
		}
	}
	return m
}

// Load describes the time since the meter started. No child may be running.
func (m Meter) Load() result.Load { return m.until(m.processors.readTimes()) }

func (m Meter) until(now reading) result.Load {
	elapsed, n := now.at.Sub(m.start.at).Seconds(), float64(len(m.processors))
	// Idle time is exact, and the rest is sampled at ticks. The lower estimate is taken,
	// so that a sandbox which counts neither does not seem busy.
	used := min(elapsed*n-(now.idle-m.start.idle), now.used-m.start.used)
	others := max(used-(now.own-m.start.own)-slack*n, 0) / elapsed
	return result.Load{Average: m.average, OtherCPUs: others, Busy: others >= max(busyCPUs, busyShare*n)}
}

func (ps Processors) readTimes() reading {
	r := reading{at: time.Now()}
	if stat, err := procfs.NewStat(); err == nil { //nolint:staticcheck // it is NewDefaultFS and Stat in one
		for _, p := range ps {
			t := stat.CPU[int64(p.ID)]
			r.idle += t.Idle + t.Iowait
			r.used += t.User + t.Nice + t.System + t.IRQ + t.SoftIRQ + t.Steal
		}
	}
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		_ = unix.Getrusage(who, &usage) // it fails only for a bad argument
		r.own += time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	return r
}
