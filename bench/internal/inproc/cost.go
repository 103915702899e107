// Package inproc measures waiting inside one process, with this library and
// with its peers.
package inproc

import (
	"runtime"
	"time"
)

// A Cost is what a run measured. Allocations are those of the whole process.
type Cost struct {
	OpsPerSec   float64
	AllocsPerOp float64
	BytesPerOp  float64
}

// A meter is the start of a measurement.
type meter struct {
	memory runtime.MemStats
	began  time.Time
}

func startMeter() *meter {
	m := new(meter)
	runtime.ReadMemStats(&m.memory)
	m.began = time.Now()
	return m
}

func (m *meter) elapsed() time.Duration { return time.Since(m.began) }

func (m *meter) stop(ops int) Cost {
	elapsed, n := m.elapsed(), float64(ops)
	var after runtime.MemStats
	runtime.ReadMemStats(&after)
	return Cost{
		OpsPerSec:   n / elapsed.Seconds(),
		AllocsPerOp: float64(after.Mallocs-m.memory.Mallocs) / n,
		BytesPerOp:  float64(after.TotalAlloc-m.memory.TotalAlloc) / n,
	}
}
