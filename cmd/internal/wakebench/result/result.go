// Package result holds what a benchmark measured: the result file's schema,
// medians over runs, comparisons with a baseline, and the output formats.
//
// A runner makes a [File] with [NewFile], calls [File.Add] after every run,
// and ends with [File.Write]. The file is complete after each Add, so an
// interrupted runner can write what it has.
package result

import (
	"runtime"
	"time"
)

// Schema is the version of the file format. Adding a key leaves it alone;
// changing what a key means raises it.
const Schema = 1

// The workloads whose figures have their own columns and charts. Any other
// name is shown as Commit is.
const (
	Commit     = "commit"
	GroupClear = "groupclear"
	SyncRep    = "syncrep"
	Replay     = "replay"
)

// The routes by which a commit can travel.
const (
	ViaCall  = "call"
	ViaAsync = "async"
	ViaGroup = "group"
	ViaSlots = "slots"
)

// A File is the outcome of one invocation of a benchmark, or of several on one machine.
type File struct {
	Schema int `json:"schema"`
	Env    Env `json:"env"`
	// Invocations is empty in older files.
	Invocations []Invocation `json:"invocations,omitempty"`
	// Interrupted says that the invocation ended before all its runs did.
	Interrupted bool `json:"interrupted"`
	// Notes are sentences for the reader, such as which modes were left out
	// and why.
	Notes   []string `json:"notes,omitempty"`
	Results []Result `json:"results"`
}

// NewFile returns an empty file that describes this machine and the given
// version of the benchmark.
func NewFile(version string) *File {
	return &File{
		Schema: Schema,
		Env: Env{
			Kernel:  kernelRelease(),
			CPUs:    runtime.NumCPU(),
			CPU:     cpuModel(),
			Arch:    runtime.GOARCH,
			Go:      runtime.Version(),
			Version: version,

			GOMAXPROCS: runtime.GOMAXPROCS(0),
		},
		Results: []Result{},
	}
}

// A Result is every run of one case. Its own figures are medians over the
// runs, except that counts (Started, Completed, GroupSizes) are totals.
type Result struct {
	Case
	Figures
	Runs []Figures `json:"runs"`
}

// A Case is one combination of everything that can be varied. Runs of equal
// cases are summarised together.
type Case struct {
	Workload string `json:"workload"`
	// Mode is a way of waking, or the name of another library.
	Mode    string `json:"mode"`
	Variant string `json:"variant"`
	// Via is the route of commit or syncrep, and Payload the bytes that were asked
	// for in each request.
	Via     string `json:"via,omitzero"`
	Payload int    `json:"payload,omitzero"`
	// Backend is "io_uring", "futex" or "runtime". It is an outcome rather
	// than a choice: see [File.Add].
	Backend string `json:"backend"`
	Clients int    `json:"clients"`
	Procs   int    `json:"procs"`
	// CPUs is how many processors the run had.
	CPUs int `json:"cpus,omitzero"`
	// MaxSenders is the replay workload's number of sender slots.
	MaxSenders int      `json:"max_senders,omitzero"`
	Settings   Settings `json:"settings"`
}

// Settings are what was asked for. Leave zero those that a workload ignores.
type Settings struct {
	DurationSec float64 `json:"duration_sec"`
	WarmupSec   float64 `json:"warmup_sec"`
	FlushUS     float64 `json:"flush_us,omitzero"`
	HoldUS      float64 `json:"hold_us,omitzero"`
	// LockWaitUS is how long each group's leader was made to wait for the lock.
	LockWaitUS float64 `json:"lock_wait_us,omitzero"`
	// TimeoutUS is the timeout that every operation had.
	TimeoutUS float64 `json:"timeout_us,omitzero"`
	// ThinkUS is how long each client was asked to sleep between operations.
	ThinkUS float64 `json:"think_us,omitzero"`
	// Reply is the bytes that were asked for in each reply.
	Reply int `json:"reply,omitzero"`
	// Transactions is how many operations end a run that has no duration.
	Transactions uint64 `json:"transactions,omitzero"`
	// Rate is the operations started per second; 0 is a closed loop.
	Rate float64 `json:"rate,omitzero"`
	// WAL is the directory of a log that was really written and synced.
	WAL          string `json:"wal,omitzero"`
	Standbys     int    `json:"standbys,omitzero"`
	StandbyNames string `json:"standby_names,omitzero"`
	Level        string `json:"level,omitzero"`
	// Senders is how many of the replay workload's slots were in use.
	Senders int `json:"senders,omitzero"`
}

// Figures are the measurements of one run, or their summary over several.
type Figures struct {
	OpsPerSec float64 `json:"ops_per_sec"`
	// Started and Completed count operations after draining.
	Started   uint64 `json:"started"`
	Completed uint64 `json:"completed"`

	Latency Latency `json:"latency_us"`
	// WakeLatency runs from when the leader begins to release a group until
	// the waiter runs.
	WakeLatency Latency `json:"wake_latency_us"`

	LeaderNSPerWaiter    float64 `json:"leader_ns_per_waiter"`
	WakeSyscallsPerOp    float64 `json:"wake_syscalls_per_op"`
	GroupSizeMean        float64 `json:"group_size_mean"`
	ContextSwitchesPerOp float64 `json:"context_switches_per_op"`
	CPUUSPerOp           float64 `json:"cpu_us_per_op"`
	// RingShare is the share of the library's kernel wakes that io_uring carried.
	RingShare float64 `json:"ring_share,omitzero"`
	// SlowestShare is the rate of the slowest client over the mean rate, so 1 is perfectly
	// fair. With async it compares processes.
	SlowestShare float64 `json:"slowest_share,omitzero"`
	// PeakThreads is the most threads that any one process had.
	PeakThreads int `json:"peak_threads"`
	// PSSBytes is the sum of the processes' proportional set sizes, in which a shared page
	// counts once. Older files lack it.
	PSSBytes int64 `json:"pss_bytes,omitzero"`
	// PeakRSSBytes is the sum of their peak resident sizes, in which it counts for each.
	PeakRSSBytes int64 `json:"peak_rss_bytes"`

	// FlushMeasuredUS and HoldMeasuredUS are the mean lengths that a flush
	// and a hold really had.
	FlushMeasuredUS float64 `json:"flush_measured_us,omitzero"`
	HoldMeasuredUS  float64 `json:"hold_measured_us,omitzero"`

	// These are nil, and their keys absent, in other workloads.
	*GroupFigures
	*SyncRepFigures
}

// Latency is a distribution of times, in microseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// GroupFigures show whether groups formed, and how large.
type GroupFigures struct {
	// GroupedFraction is the share of commits that went through a group.
	GroupedFraction float64 `json:"grouped_fraction"`
	// HeldFraction is the share of the time for which --hold had the lock.
	HeldFraction float64 `json:"held_fraction,omitzero"`
	// GroupSizes is a histogram, in rising order of size.
	GroupSizes []SizeBucket `json:"group_sizes,omitempty"`
}

// A SizeBucket counts the groups that had Min to Max members, inclusive.
type SizeBucket struct {
	Min    uint64 `json:"min"`
	Max    uint64 `json:"max"`
	Groups uint64 `json:"groups"`
}

// SyncRepFigures describe the traffic on synchronous replication's queue lock.
type SyncRepFigures struct {
	SenderLocksPerOp float64 `json:"sender_locks_per_op"`
	ClientLocksPerOp float64 `json:"client_locks_per_op"`
	// BlockedFraction is the share of acquisitions that had to wait.
	BlockedFraction float64 `json:"blocked_fraction"`
	// FastPathFraction is the share of commits that the watermark spared
	// from taking the lock.
	FastPathFraction float64 `json:"fast_path_fraction"`
}

// Micros converts d to the unit of the fields whose names end in US.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
