package result

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/perf/benchfmt"
)

// A BenchstatConfig has the keys and values by which benchstat keeps machines apart. Nothing
// is among them that changes between two builds worth comparing. An unknown value is
// empty, which ends that of an earlier file in the same stream.
type BenchstatConfig [5][2]string

// BenchstatConfig returns the machine's.
func (e Env) BenchstatConfig() BenchstatConfig {
	count := func(n int) string { return strings.TrimPrefix(strconv.Itoa(n), "0") }
	return BenchstatConfig{
		{"goarch", e.Arch}, {"cpu", e.CPU}, {"kernel", e.Kernel}, {"cpus", count(e.CPUs)}, {"gomaxprocs", count(e.GOMAXPROCS)},
	}
}

// writeBenchstat writes one line of Go's benchmark format for every run.
func (f *File) writeBenchstat(w io.Writer) error {
	out := benchfmt.NewWriter(w)
	var config []benchfmt.Config
	for _, kv := range f.Env.BenchstatConfig() {
		config = append(config, benchfmt.Config{Key: kv[0], Value: []byte(Printable(kv[1])), File: true})
	}
	confined := f.confines(f.Results)
	for _, r := range f.Results {
		name := benchfmt.Name(benchmarkName(r.Case, confined))
		for _, run := range r.Runs {
			line := benchfmt.Result{Config: config, Name: name, Iters: int(max(run.Completed, 1)), Values: benchmarkValues(run)}
			if err := out.Write(&line); err != nil {
				return err
			}
		}
	}
	return nil
}

// benchmarkName spells c as a name with /key=value parts. It ends in a
// number, because benchstat takes a final "-4" for GOMAXPROCS.
func benchmarkName(c Case, withCPUs bool) string {
	workload := []rune(nameToken(cmp.Or(c.Workload, Commit)))
	workload[0] = unicode.ToUpper(workload[0])
	name := string(workload)
	add := func(key, value string) {
		if value != "" && value != "0" {
			name += "/" + key + "=" + nameToken(value)
		}
	}
	number := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
	s := c.Settings
	add("mode", c.Mode)
	add("variant", c.Variant)
	add("via", c.Via)
	add("payload", strconv.Itoa(c.Payload))
	add("reply", strconv.Itoa(s.Reply))
	add("timeout_us", number(s.TimeoutUS))
	add("think_us", number(s.ThinkUS))
	add("flush_us", number(s.FlushUS))
	add("hold_us", number(s.HoldUS))
	add("lock_wait_us", number(s.LockWaitUS))
	add("rate", number(s.Rate))
	if s.WAL != "" {
		add("wal", "on")
	}
	add("standbys", strconv.Itoa(s.Standbys))
	add("standby_names", s.StandbyNames)
	add("level", s.Level)
	if withCPUs {
		add("cpus", strconv.Itoa(c.CPUs))
	}
	if c.Workload == Replay {
		return fmt.Sprintf("%s/max_senders=%d/senders=%d", name, c.MaxSenders, s.Senders)
	}
	return fmt.Sprintf("%s/clients=%d/procs=%d", name, c.Clients, c.Procs)
}

// nameToken replaces the characters that would split a benchmark's name.
func nameToken(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '/' || r == '=' || unicode.IsSpace(r) || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, s)
}

func benchmarkValues(run Figures) []benchfmt.Value {
	values := []benchfmt.Value{{Value: run.OpsPerSec, Unit: "ops/s"}}
	add := func(v float64, unit string) { values = append(values, benchfmt.Value{Value: v, Unit: unit}) }
	// A time of zero was not measured. benchstat scales units that end in ns.
	addTime := func(ns float64, unit string) {
		if ns > 0 {
			add(ns, unit)
		}
	}
	addTime(run.Latency.P50*1e3, "p50-ns")
	addTime(run.Latency.P99*1e3, "p99-ns")
	addTime(run.WakeLatency.P50*1e3, "wake-p50-ns")
	addTime(run.WakeLatency.P99*1e3, "wake-p99-ns")
	addTime(run.LeaderNSPerWaiter, "leader-ns/waiter")
	addTime(run.CPUUSPerOp*1e3, "cpu-ns/op")
	add(run.WakeSyscallsPerOp, "wake-syscalls/op")
	add(run.ContextSwitchesPerOp, "switches/op")
	if run.GroupFigures != nil {
		add(run.GroupedFraction, "grouped/op")
	}
	if run.SyncRepFigures != nil {
		add(run.SenderLocksPerOp, "sender-locks/op")
		add(run.ClientLocksPerOp, "client-locks/op")
		add(run.BlockedFraction, "blocked-fraction")
		add(run.FastPathFraction, "fast-path/op")
	}
	return values
}
