//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func labels(file *result.File) string {
	var all []string
	for _, r := range file.Results {
		all = append(all, r.Mode+"/"+r.Backend)
	}
	return strings.Join(all, " ")
}

func checkTotals(t *testing.T, r result.Result) {
	t.Helper()
	if r.Started != r.Completed || r.Completed < 200 || r.OpsPerSec <= 0 || r.PeakThreads == 0 || r.PSSBytes == 0 || r.PSSBytes >= r.PeakRSSBytes {
		t.Errorf("%s: %+v", r.Mode, r.Figures)
	}
	if l := r.Latency; l.P50 <= 0 || l.P50 > l.P99 || l.P99 > l.P999 || l.P999 > l.Max {
		t.Errorf("%s: latency %+v", r.Mode, l)
	}
}

func TestCommitRunsEveryModeWhateverTheEnvironmentSays(t *testing.T) {
	t.Setenv("WAKEUP_BACKEND", "futex")
	want := "per-waiter/futex doorbell-futex/futex"
	if testenv.HasRing(t) {
		want = "per-waiter/futex batched/io_uring doorbell-futex/futex doorbell/io_uring"
	}
	file := start(t, "-c 32 --procs 3 --flush 1ms --format json"+brief).exits(0, `cannot say.*what the ring buys a default user`).results()
	if got := labels(file); got != want {
		t.Errorf("ran %s, want %s", got, want)
	}
	for _, r := range file.Results {
		checkTotals(t, r)
		if r.Via != result.ViaCall {
			t.Errorf("%s ran via %q", r.Mode, r.Via)
		}
		// A commit waits for a whole flush; its wake begins after that.
		if r.FlushMeasuredUS < 1000 || r.Latency.P50 < 999 || r.WakeLatency.P50 <= 0 || r.WakeLatency.P50 > r.Latency.Max {
			t.Errorf("%s: flush %v, latency %+v, wake %+v", r.Mode, r.FlushMeasuredUS, r.Latency, r.WakeLatency)
		}
		if r.GroupSizeMean < 1 || r.GroupSizeMean > 2*32 || r.LeaderNSPerWaiter <= 0 || r.WakeSyscallsPerOp <= 0 {
			t.Errorf("%s: %+v", r.Mode, r.Figures)
		}
	}
}

func TestDefaultRunSaysWhatTheRingBoughtOrThatItWasIdle(t *testing.T) {
	testenv.Ring(t)
	t.Setenv("WAKEUP_BACKEND", "")
	// Two processes never make a batch large enough for auto to use the ring.
	in := start(t, "-c 16 --procs 2 --format json"+brief).exits(0, `Batching \(batched over per-waiter\): [\d.]+x`, `\(auto over auto-futex\): the ring was idle`)
	if got := labels(in.results()); !strings.HasSuffix(got, "doorbell/io_uring auto/futex auto-futex/futex") {
		t.Errorf("ran %s", got)
	}
	in = start(t, "-c 12 --procs 12 --flush 20ms --mode auto,auto-futex --format json"+brief).exits(0, `\(auto over auto-futex\): [\d.]+x`)
	if r := in.results().Results; r[0].RingShare == 0 || r[1].RingShare != 0 {
		t.Errorf("the ring's share was %v in auto, and %v in auto-futex", r[0].RingShare, r[1].RingShare)
	}
}

func TestEveryRouteRunsInTheModesThatSuitIt(t *testing.T) {
	t.Setenv("WAKEUP_BACKEND", "auto")
	file := start(t, "-c 16 --procs 2 --via call,async,group,slots --timeout 1h --wal "+t.TempDir()+
		" --mode doorbell-futex --format json"+brief).exits(0).results()
	file.Results = append(file.Results, start(t, "-c 5 --procs 0 --via async --timeout 1h --format json"+brief).exits(0).results().Results...)
	var got []string
	for _, r := range file.Results {
		checkTotals(t, r)
		if r.GroupSizeMean < 1 || r.FlushMeasuredUS <= 0 || r.WakeLatency.P50 <= 0 || r.Settings.TimeoutUS != 3600e6 {
			t.Errorf("%s: %+v", r.Via, r)
		}
		got = append(got, r.Via+"/"+r.Mode)
	}
	want := "call/doorbell-futex async/doorbell-futex group/doorbell-futex slots/doorbell-futex async/doorbell-futex"
	if testenv.HasRing(t) {
		want += " async/doorbell async/auto async/auto-futex"
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("ran %s, want %s", got, want)
	}
}

func TestPayloadIsASweep(t *testing.T) {
	file := start(t, "-c 6 --procs 2 --via call,async --payload 3,5000 --mode auto --format json"+brief).exits(0).results()
	var got []string
	for _, r := range file.Results {
		checkTotals(t, r)
		got = append(got, fmt.Sprint(r.Via, r.Payload))
	}
	if want := []string{"call3", "async3", "call5000", "async5000"}; !slices.Equal(got, want) {
		t.Errorf("ran %q, want %q", got, want)
	}
}

func TestRunsThatFillThePipeline(t *testing.T) {
	testenv.Slow(t)
	if testing.Short() {
		t.Skip("they move hundreds of megabytes")
	}
	for _, args := range []string{"--via async -c 1000000 --procs 2", "--via call,async --payload 1048576 -c 48 --procs 1"} {
		for _, r := range start(t, args+" --mode doorbell-futex --format json"+brief).exits(0).results().Results {
			if r.Completed < uint64(r.Clients) {
				t.Errorf("%s: %+v", args, r.Figures)
			}
		}
	}
}

func TestOneProcessNeedsNoKernelWake(t *testing.T) {
	file := start(t, "-c 16 --procs 0 --mode per-waiter,doorbell-futex --format json"+brief).exits(0).results()
	if got := labels(file); got != "per-waiter/futex doorbell-futex/runtime" || file.Results[1].WakeSyscallsPerOp != 0 {
		t.Errorf("ran %s: %+v", got, file.Results)
	}
}

func TestSweepClampsProcsAndKeepsEachRun(t *testing.T) {
	file := start(t, "-c 1,3 --procs 2,8 --mode auto --flush 0 --format json"+brief+" --runs 2").exits(0).results()
	var got []string
	for _, r := range file.Results {
		checkTotals(t, r)
		got = append(got, fmt.Sprint(r.Clients, r.Procs, len(r.Runs)))
	}
	if want := []string{"1 1 2", "3 2 2", "3 3 2"}; !slices.Equal(got, want) {
		t.Errorf("clients, procs and runs: %q, want %q", got, want)
	}
}

func TestSettleAddsPairsOnlyWhereThereIsARatio(t *testing.T) {
	testenv.Slow(t)
	args := "-c 1 --flush 5ms --format json" + brief
	if runs := start(t, args+" --mode auto --settle 1h").exits(0).results().Results[0].Runs; len(runs) != 1 {
		t.Errorf("a case with no baseline had %d runs", len(runs))
	}
	results := start(t, args+" --mode per-waiter,auto --settle 1s").exits(0).results().Results
	if base, other := len(results[0].Runs), len(results[1].Runs); base < 2 || other != base {
		t.Errorf("the baseline had %d runs, and its partner %d", base, other)
	}
}

func TestOpenLoopCountsTimeSpentBehindSchedule(t *testing.T) {
	// One client can do at most 500 commits a second, so the hundredth is over
	// 190 ms late, though each takes only 2.
	args := "-c 1 --mode auto --flush 2ms -R 100000 --format json" + brief
	if r := start(t, args).exits(0).results().Results[0]; r.Latency.P50 < 150_000 {
		t.Errorf("latency %+v", r.Latency)
	}
}

func TestOpenLoopKeepsToItsRate(t *testing.T) {
	args := "-c 16 --procs 2 --mode auto --flush 0 -R 500 --format json" + brief
	began := time.Now()
	r := start(t, args).exits(0).results().Results[0]
	if most := 1.5 * 500 * time.Since(began).Seconds(); float64(r.Completed) > most {
		t.Errorf("%d commits, want at most %.0f", r.Completed, most)
	}
}

func TestThinkingSlowsAClientAndIsNotLatency(t *testing.T) {
	for _, workload := range []string{"commit", "syncrep"} {
		t.Run(workload, func(t *testing.T) {
			t.Parallel()
			in := start(t, workload+" -c 1 --mode auto --think 500ms --format json"+brief+" -t 3").exits(0)
			// Three operations have two sleeps between them.
			if r := in.results().Results[0]; r.Settings.ThinkUS != 500e3 || r.OpsPerSec > 3 || r.Latency.P50 <= 0 || r.Latency.P50 >= 500e3 {
				t.Errorf("settings %+v, figures %+v", r.Settings, r.Figures)
			}
			file := filepath.Join(t.TempDir(), "r.json")
			must(t, os.WriteFile(file, []byte(in.Stdout.String()), 0o600))
			matches(t, start(t, "report --format table "+file).exits(0).Stdout.String(), `think\s+500`)
			matches(t, start(t, "report --format benchstat "+file).exits(0).Stdout.String(), `/think_us=500000/`)
		})
	}
}

func TestFormatsAndReport(t *testing.T) {
	dir := t.TempDir()
	const args = "-c 4 --procs 1 --mode per-waiter,doorbell-futex" + brief
	matches(t, start(t, args).exits(0).Stdout.String(), `per-waiter +futex`, `doorbell-futex +futex`)
	matches(t, start(t, args+" --format benchstat").exits(0).Stdout.String(), `(?m)^Benchmark.*/mode=per-waiter`)
	if out := start(t, args+" --format json --out "+dir+"/r.json").exits(0).Stdout.String(); out != "" {
		t.Errorf("standard output: %s", out)
	}
	start(t, "report "+dir+"/r.json --out "+dir+"/r.html").exits(0)
	page, err := os.ReadFile(dir + "/r.html")
	must(t, err)
	matches(t, string(page), `<svg`, `doorbell-futex`)
}

func TestGroupClear(t *testing.T) {
	for _, r := range start(t, "groupclear -c 32 --procs 2 --hold 1ms --format json"+brief).exits(0).results().Results {
		checkTotals(t, r)
		if r.GroupFigures == nil || r.GroupedFraction <= 0 || len(r.GroupSizes) == 0 || r.HoldMeasuredUS < 1000 {
			t.Errorf("%s: %+v, groups %+v", r.Mode, r.Figures, r.GroupFigures)
		}
	}
	alone := start(t, "groupclear -c 1 --mode per-waiter --format json"+brief).exits(0).results().Results[0]
	if alone.GroupedFraction != 0 || alone.WakeSyscallsPerOp != 0 {
		t.Errorf("one client: %+v, groups %+v", alone.Figures, alone.GroupFigures)
	}
}

func TestShortSubmitsLeaveNobodyStuck(t *testing.T) {
	testenv.Ring(t)
	in := start(t, "groupclear -c 64 --procs 2 --mode batched --hold 110us --short-submits 0.5 --format json"+
		" --metrics-addr 127.0.0.1:0 --metrics-linger 1h"+brief+" -t 3000")
	final := in.finalMetrics()
	if sum(final, "wakeup_short_submits_total") == 0 {
		t.Errorf("no submit was short:\n%s", final)
	}
	if got := labels(in.results()); got != "batched/io_uring" {
		t.Errorf("ran %s", got)
	}
}

func TestMetricsAgreeWithResults(t *testing.T) {
	for _, workload := range []string{"commit", "groupclear"} {
		in := start(t, workload+" -c 8 --procs 2 --mode per-waiter,doorbell-futex --format json"+
			" --metrics-addr 127.0.0.1:0 --metrics-linger 1h"+brief)
		final := in.finalMetrics()
		for _, r := range in.results().Results {
			series := fmt.Sprintf(`wakebench_operations_total{mode=%q,workload=%q}`, r.Mode, workload)
			if got := sum(final, series); got != float64(r.Completed) {
				t.Errorf("%s = %v, want %d", series, got, r.Completed)
			}
			matches(t, final, `(?m)^wakeup_.*mode="`+r.Mode)
		}
	}
}

// finalMetrics scrapes a command that lingers, and then ends it.
func (in *invocation) finalMetrics() string {
	in.t.Helper()
	url := in.metricsURL()
	in.Await("results", func() bool { return in.Stdout.String() != "" || strings.Contains(in.Stderr.String(), "wakebench: ") })
	text := scrape(in.t, url)
	must(in.t, in.Signal(unix.SIGTERM))
	in.exits(0)
	return text
}

func scrape(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", response.Status, text)
	}
	return string(text)
}

// sum adds up the series whose lines begin with prefix.
func sum(metrics, prefix string) (total float64) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) {
			fields := strings.Fields(line)
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			total += value
		}
	}
	return total
}

// traced runs wakebench under strace, and returns a count of matching calls.
func traced(t *testing.T, calls, args string) (*invocation, func(pattern string) float64) {
	t.Helper()
	strace, log := testenv.Program(t, "strace"), filepath.Join(t.TempDir(), "trace")
	in := start(t, args, strace, "-f", "--seccomp-bpf", "-e", "trace="+calls, "-o", log).exits(0)
	trace, err := os.ReadFile(log)
	must(t, err)
	return in, func(pattern string) float64 { return float64(len(regexp.MustCompile(pattern).FindAll(trace, -1))) }
}

func TestWakeSyscallsAgreeWithStrace(t *testing.T) {
	testenv.Slow(t)
	for _, mode := range []string{"per-waiter", "batched", "doorbell-futex", "doorbell"} {
		t.Run(mode, func(t *testing.T) {
			if mode == "batched" || mode == "doorbell" {
				testenv.Ring(t)
			}
			in, count := traced(t, "futex,io_uring_enter,write", "-c 16 --procs 2 --flush 2ms --format json --mode "+mode+brief+" -t 2000")
			r := in.results().Results[0]
			// The Go runtime's own futexes are private. The trace also covers
			// the start and the end of the run, which the window does not.
			seen := count(`futex\(0x\w+, FUTEX_WAKE(_BITSET)?,|io_uring_enter\(|write\(\d+, "\\0", 1\b`) / float64(r.Completed)
			if ratio := r.WakeSyscallsPerOp / seen; ratio < 0.8 || ratio > 1.25 {
				t.Errorf("reported %.4f wake syscalls per commit; strace saw %.4f", r.WakeSyscallsPerOp, seen)
			}
			t.Logf("reported %.4f; strace saw %.4f", r.WakeSyscallsPerOp, seen)
		})
	}
}

func TestWALSyncsOncePerGroup(t *testing.T) {
	dir := t.TempDir()
	in, count := traced(t, "fdatasync", "-c 1 --mode auto --format json --wal "+dir+brief+" -t 20")
	r := in.results().Results[0]
	if syncs := count(`fdatasync\(`); syncs != float64(r.Completed) || r.Settings.FlushUS != 0 {
		t.Errorf("%v syncs for %d commits by one client; settings %+v", syncs, r.Completed, r.Settings)
	}
	isEmpty(t, dir)
}
