//go:build linux

package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// processorsOf returns those on which any thread of a process may run.
func processorsOf(t *testing.T, pid int) (all []uint64) {
	t.Helper()
	threads, err := procfs.AllThreads(pid)
	must(t, err)
	for _, thread := range threads {
		status, err := thread.NewStatus()
		must(t, err)
		all = append(all, status.CpusAllowedList...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// confinedTo starts a run that has a grandchild, and checks every thread of it.
func confinedTo(t *testing.T, want []uint64, wrapper ...string) {
	t.Helper()
	in := start(t, fmt.Sprint("syncrep ", endless, " --watchdog 60 --cpus ", len(want)), wrapper...).underway()
	leader := in.child("leader", 0)
	children := slices.Collect(maps.Values(in.children()))
	children = slices.AppendSeq(children, maps.Values(childrenOf(leader)))
	if len(children) != 4 {
		t.Errorf("found %v, want a leader, two workers and a standby", children)
	}
	for _, pid := range children {
		matches(t, contents(t, fmt.Sprintf("/proc/%d/environ", pid)), fmt.Sprintf("\x00GOMAXPROCS=%d\x00", len(want)))
	}
	for _, pid := range append(children, in.PID()) {
		if got := processorsOf(t, pid); !slices.Equal(got, want) {
			t.Errorf("process %d may run on %v, want %v", pid, got, want)
		}
	}
	must(t, in.Signal(unix.SIGTERM))
	in.exits(exitInterrupted)
}

func TestCPUsConfineEveryThreadAndProcess(t *testing.T) {
	t.Setenv("GOMAXPROCS", "64")
	ours := processorsOf(t, os.Getpid())
	if len(ours) < 2 {
		t.Skip("needs two processors")
	}
	if os.Getenv("WAKEUP_TEST_CPUS") == "8" {
		// The guest's cores are 0-1 to 6-7, and its nodes 0-3 and 4-7. The mask splits a core of the larger node.
		confinedTo(t, []uint64{6, 7}, "taskset", "e2")
		return
	}
	first := start(t, tinyRun+" --format json").exits(0).results().Env.CPUOrder
	id, err := strconv.ParseUint(first[:strings.IndexAny(first, ",-")], 10, 64)
	must(t, err)
	confinedTo(t, []uint64{id})
}

func TestCPUsAreASweep(t *testing.T) {
	all := runtime.NumCPU()
	// Each run must get back what the one before gave up, or its children refuse to start.
	file := start(t, fmt.Sprintf("-c 16 --procs 4 --mode per-waiter,auto --format json --cpus 1,%d%s", all, brief)).exits(0).results()
	if first, last := file.Results[0], file.Results[len(file.Results)-1]; first.CPUs != 1 || last.CPUs != all || file.Env.CPUs != all {
		t.Errorf("ran on %d and %d processors of %+v", first.CPUs, last.CPUs, file.Env)
	}
	for _, r := range file.Results {
		checkTotals(t, r)
	}
	if os.Getenv("WAKEUP_TEST_CPUS") == "8" && (all != 8 || file.Env.Topology != result.Topology{Cores: 4, Sockets: 2, Nodes: 2}) {
		t.Errorf("the guest was seen as %+v", file.Env)
	}
}

func TestBusyMachineIsRecordedWithTheRest(t *testing.T) {
	taskset := testenv.Program(t, "taskset")
	id := fmt.Sprint(processorsOf(t, os.Getpid())[0])
	loop := exec.CommandContext(t.Context(), taskset, "-c", id, "sh", "-c", "while :; do :; done")
	loop.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, loop.Start())
	t.Cleanup(func() { _ = loop.Wait() })

	t.Setenv("GOMAXPROCS", "3")
	t.Setenv("WAKEUP_BUSY_POLL", "off")
	began := time.Now().Truncate(time.Second)
	args := "-c 1 --mode per-waiter --flush 50ms --format json" + brief + " -t 10"
	file := start(t, args, taskset, "-c", id).exits(0, `The machine was busy`).results()
	in, env := file.Invocations[0], file.Env
	if !in.Load.Busy || in.Command != "wakebench "+args || in.Date.Before(began) ||
		env.Affinity != id || env.GOMAXPROCS != 3 || !strings.Contains(env.Variables, "WAKEUP_BUSY_POLL=off") || file.Results[0].CPUs != 1 {
		t.Errorf("recorded %+v on %+v", in, env)
	}
}

const tinySurvey = "survey -c 1 -t 20 --warmup 0 --watchdog 60 --out "

func TestSurveyWritesItsPageAndResults(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "m.html")
	matches(t, start(t, tinySurvey+page+" --dry-run").exits(0).Stdout.String(), `will take about \d+ (s|min)`)
	isEmpty(t, dir)
	start(t, tinySurvey+page+" --runs 1").exits(0, `will take about`, `(?m)^\[1/\d+\] \d+ (s|min) left: commit per-waiter`, `One wake for each process`, `Wrote .*m.json and .*m.html`)
	matches(t, contents(t, page), `By clients`, `wakebench survey -c 1`)
	if file, err := result.ReadFile(filepath.Join(dir, "m.json")); err != nil || file.Interrupted {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestSurveyKeepsWhatItMeasuredHoweverItEnds(t *testing.T) {
	t.Setenv("GOMAXPROCS", "1") // which keeps a round short on any machine
	for _, c := range []struct {
		signal unix.Signal
		status int
		files  int
	}{{unix.SIGTERM, exitInterrupted, 2}, {unix.SIGKILL, -1, 1}} {
		dir := t.TempDir()
		in := start(t, tinySurvey+dir+"/m.html --runs 1000")
		in.Await("a checkpoint", func() bool { _, err := os.Stat(dir + "/m.json"); return err == nil })
		for range 1000 { // a signal may come more than once, as it does from timeout(1)
			_ = in.Signal(c.signal) // it fails once the command has ended
		}
		in.exits(c.status)
		written, _ := filepath.Glob(dir + "/m.*")
		if file, err := result.ReadFile(dir + "/m.json"); err != nil || !file.Interrupted || len(written) != c.files {
			t.Errorf("%v left %q: %+v, %v", c.signal, written, file, err)
		}
	}
}
