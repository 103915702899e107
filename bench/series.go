//go:build linux

package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A sample is what one run measured.
type sample struct {
	result.Case // empty unless wakebench's runner ran it
	result.Figures
	allocsPerOp, bytesPerOp float64
	coreShare               float64
	recoveryUS              float64 // from a kill until the last survivor was through
	p999US, longestUS       float64 // waits for a lock or for permits
}

// A series is all the runs of one contender.
type series struct {
	name string
	runs []sample
}

func (s series) values(f figure) []float64 {
	values := make([]float64, len(s.runs))
	for i, run := range s.runs {
		values[i] = f.of(run)
	}
	return values
}

func (s series) median(f figure) float64 {
	if len(s.runs) == 0 {
		return 0
	}
	return result.Median(s.values(f))
}

func (s series) count() string { return strconv.Itoa(len(s.runs)) }

// show formats the median of each figure.
func (s series) show(figures ...figure) []string {
	cells := make([]string, len(figures))
	for i, f := range figures {
		cells[i] = f.format(s.median(f))
	}
	return cells
}

// fileOf gathers runs as wakebench would have.
func fileOf(all ...series) *result.File {
	file := result.NewFile("")
	for _, s := range all {
		for _, run := range s.runs {
			file.Add(run.Case, run.Figures)
		}
	}
	return file
}

// A figure is something that a run measures.
type figure struct {
	name           string
	format         func(float64) string
	of             func(sample) float64
	higherIsBetter bool
}

// cost returns a figure of which less is better.
func cost(name string, format func(float64) string, of func(sample) float64) figure {
	return figure{name: name, format: format, of: of}
}

func (f figure) is(other figure) bool { return f.name == other.name }

// memoryAddedTo is the resident memory that each client beyond base's costs.
func memoryAddedTo(base series, name string) figure {
	inBytes := func(n float64) string { return result.FormatCount(int(n)) + " B" }
	resident := base.median(cost("", nil, func(s sample) float64 { return float64(s.PeakRSSBytes) }))
	return cost(name, inBytes, func(run sample) float64 {
		return (float64(run.PeakRSSBytes) - resident) / float64(run.Clients-base.runs[0].Clients)
	})
}

// The short names keep the table below readable.
var number, micros, percent = result.FormatNumber, result.FormatMicros, result.FormatPercent

func perSecond(v float64) string  { return number(v) + "/s" }
func hundredths(v float64) string { return fmt.Sprintf("%.2f", v) }

func (s sample) locks() *result.SyncRepFigures {
	return cmp.Or(s.SyncRepFigures, new(result.SyncRepFigures))
}

var (
	rate         = figure{"rate", perSecond, func(s sample) float64 { return s.OpsPerSec }, true}
	slowestShare = figure{"the slowest one's share", hundredths, func(s sample) float64 { return s.SlowestShare }, true}
	latencyP99   = cost("p99 latency", micros, func(s sample) float64 { return s.Latency.P99 })
	wakeP50      = cost("p50 wake latency", micros, func(s sample) float64 { return s.WakeLatency.P50 })
	wakeP99      = cost("p99 wake latency", micros, func(s sample) float64 { return s.WakeLatency.P99 })
	leaderTime   = cost("leader's time per wake", micros, func(s sample) float64 { return s.LeaderNSPerWaiter / 1e3 })
	wakeSyscalls = cost("wake calls per commit", number, func(s sample) float64 { return s.WakeSyscallsPerOp })
	cpuTime      = cost("CPU per operation", micros, func(s sample) float64 { return s.CPUUSPerOp })
	threads      = cost("threads per process", number, func(s sample) float64 { return float64(s.PeakThreads) })
	senderLocks  = cost("sender's locks per commit", number, func(s sample) float64 { return s.locks().SenderLocksPerOp })
	clientLocks  = cost("client's locks per commit", number, func(s sample) float64 { return s.locks().ClientLocksPerOp })
	blockedShare = cost("locks that blocked", percent, func(s sample) float64 { return s.locks().BlockedFraction })
	allocations  = cost("allocations per wait", hundredths, func(s sample) float64 { return s.allocsPerOp })
	allocated    = cost("bytes per wait", hundredths, func(s sample) float64 { return s.bytesPerOp })
)
