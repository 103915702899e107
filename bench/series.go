//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/wakeup/wakeup/internal/wakebench/result"
)

// A sample is what one run measured.
type sample struct {
	result.Case // empty unless wakebench's runner ran it
	result.Figures
	allocsPerOp, bytesPerOp float64
	coreShare               float64
	firstUS, lastUS         float64 // from a kill until the first and the last survivor were through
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

func (s series) median(f figure) float64 { return result.Median(s.values(f)) }
func (s series) count() string           { return strconv.Itoa(len(s.runs)) }

// show formats the median of each figure.
func (s series) show(figures ...figure) []string {
	cells := make([]string, len(figures))
	for i, f := range figures {
		cells[i] = f.format(s.median(f))
	}
	return cells
}

// spread formats a median, and then the lowest and highest values.
func (s series) spread(f figure) string {
	values := s.values(f)
	return fmt.Sprintf("%s (%s to %s)", f.format(s.median(f)), f.format(slices.Min(values)), f.format(slices.Max(values)))
}

// medians formats one figure of each series.
func medians(all []series, f figure) []string {
	cells := make([]string, len(all))
	for i, s := range all {
		cells[i] = f.format(s.median(f))
	}
	return cells
}

// against returns two cells: a median, and its ratio to the baseline's.
func (s series) against(baseline series, f figure) []string {
	shown := "baseline"
	if s.name != baseline.name {
		_, shown = ratio(s, baseline, f)
	}
	return append(s.show(f), shown)
}

func ratio(ours, theirs series, f figure) (float64, string) {
	return result.Compare(ours.values(f), theirs.values(f))
}

// faster returns whichever has the higher median throughput.
func faster(a, b series) series {
	if a.median(commits) >= b.median(commits) {
		return a
	}
	return b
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

// A figure is a column of a table.
type figure struct {
	name   string
	format func(float64) string
	of     func(sample) float64
}

func (f figure) called(name string) figure {
	f.name = name
	return f
}

// memoryAddedTo is the resident memory that each client beyond base's costs.
func memoryAddedTo(base series, name string, format func(float64) string) figure {
	return figure{name, format, func(run sample) float64 {
		return (float64(run.PeakRSSBytes) - base.median(resident)) / float64(run.Clients-base.runs[0].Clients)
	}}
}

// The short names keep the table below readable.
var number, micros, percent = result.FormatNumber, result.FormatMicros, result.FormatPercent

// ifCounted is for figures that the C program leaves out.
func ifCounted(v float64) string {
	if v == 0 {
		return "-"
	}
	return number(v)
}

func kibibytes(bytes float64) string { return fmt.Sprintf("%.2f KiB", bytes/(1<<10)) }
func mebibytes(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/(1<<20)) }

func (s sample) groups() *result.GroupFigures {
	return cmp.Or(s.GroupFigures, new(result.GroupFigures))
}
func (s sample) locks() *result.SyncRepFigures {
	return cmp.Or(s.SyncRepFigures, new(result.SyncRepFigures))
}

var (
	commits      = figure{"commits/s", number, func(s sample) float64 { return s.OpsPerSec }}
	latencyP99   = figure{"p99 latency", micros, func(s sample) float64 { return s.Latency.P99 }}
	wakeP50      = figure{"p50 wake latency", micros, func(s sample) float64 { return s.WakeLatency.P50 }}
	wakeP99      = figure{"p99 wake latency", micros, func(s sample) float64 { return s.WakeLatency.P99 }}
	leaderTime   = figure{"leader time per waiter", micros, func(s sample) float64 { return s.LeaderNSPerWaiter / 1e3 }}
	wakeSyscalls = figure{"wake syscalls per commit", ifCounted, func(s sample) float64 { return s.WakeSyscallsPerOp }}
	cpuTime      = figure{"CPU per commit", micros, func(s sample) float64 { return s.CPUUSPerOp }}
	switches     = figure{"context switches per commit", ifCounted, func(s sample) float64 { return s.ContextSwitchesPerOp }}
	threads      = figure{"threads per process", ifCounted, func(s sample) float64 { return float64(s.PeakThreads) }}
	resident     = figure{"resident memory", mebibytes, func(s sample) float64 { return float64(s.PeakRSSBytes) }}
	groupSize    = figure{"mean group", number, func(s sample) float64 { return s.GroupSizeMean }}
	flushTime    = figure{"real flush", micros, func(s sample) float64 { return s.FlushMeasuredUS }}
	heldShare    = figure{"held", percent, func(s sample) float64 { return s.groups().HeldFraction }}
	groupedShare = figure{"grouped", percent, func(s sample) float64 { return s.groups().GroupedFraction }}
	senderLocks  = figure{"sender locks per commit", number, func(s sample) float64 { return s.locks().SenderLocksPerOp }}
	clientLocks  = figure{"client locks per commit", number, func(s sample) float64 { return s.locks().ClientLocksPerOp }}
	blockedShare = figure{"blocked", percent, func(s sample) float64 { return s.locks().BlockedFraction }}
	watermarkHit = figure{"watermark hits", percent, func(s sample) float64 { return s.locks().FastPathFraction }}
	allocations  = figure{"allocations per wait", hundredths, func(s sample) float64 { return s.allocsPerOp }}
	allocated    = figure{"bytes per wait", hundredths, func(s sample) float64 { return s.bytesPerOp }}
)

func hundredths(v float64) string { return fmt.Sprintf("%.2f", v) }
