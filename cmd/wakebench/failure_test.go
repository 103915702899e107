//go:build linux

package main

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

const endless = "-c 8 --procs 2 --mode doorbell-futex -T 1h --warmup 0 --metrics-addr 127.0.0.1:0"

// underway waits until commits are flowing.
func (in *invocation) underway() *invocation {
	in.t.Helper()
	url := in.metricsURL()
	in.Await("a commit", func() bool { return sum(scrape(in.t, url), "wakebench_operations_total") > 100 })
	return in
}

func (in *invocation) watchChildren() (exited []func(time.Duration)) {
	for _, name := range []string{"leader", "worker 0", "worker 1"} {
		exited = append(exited, watchExit(in.t, in.child(name, 0)))
	}
	return exited
}

func TestKilledChildIsNamedWithinFiveSeconds(t *testing.T) {
	for _, name := range []string{"worker 1", "leader"} {
		t.Run(name, func(t *testing.T) {
			in := start(t, endless).underway()
			children, parent, pid := in.watchChildren(), watchExit(t, in.PID()), in.child(name, 0)
			must(t, unix.Kill(pid, unix.SIGKILL))
			parent(5 * time.Second)
			in.exits(exitFailed, fmt.Sprintf(`%s \(pid %d\) died: signal: killed`, name, pid))
			for _, exited := range children {
				exited(0)
			}
		})
	}
}

func TestKilledParentLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	in := start(t, endless+" --wal "+dir+" --out "+dir+"/out").underway()
	children := in.watchChildren()
	must(t, unix.Kill(in.child("worker 0", 0), unix.SIGSTOP)) // it cannot notice anything by itself
	must(t, in.Signal(unix.SIGKILL))
	for _, exited := range children {
		exited(patience)
	}
	in.exits(-1)
	isEmpty(t, dir)
}

func TestCtrlCLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	in := start(t, endless+" --wal "+dir+" --out "+dir+"/out").underway()
	children := in.watchChildren()
	must(t, unix.Kill(-in.PID(), unix.SIGINT)) // a terminal signals the whole group
	in.exits(exitInterrupted, `interrupted`)
	for _, exited := range children {
		exited(0)
	}
	isEmpty(t, dir)
}

func TestCtrlCPrintsWhatFinished(t *testing.T) {
	in := start(t, "-c 8 --procs 2 --mode doorbell-futex --format json"+brief+" --runs 1000")
	in.child("leader", in.child("leader", 0)) // a second leader means that one run is done
	must(t, unix.Kill(-in.PID(), unix.SIGINT))
	if file := in.exits(exitInterrupted).results(); !file.Interrupted || len(file.Results) != 1 {
		t.Errorf("results: %+v", file)
	}
}

func TestWatchdogNamesStoppedLeaderAndItsWaiters(t *testing.T) {
	testenv.Slow(t)
	in := start(t, endless+" --watchdog 2").underway()
	pid := in.child("leader", 0)
	exited := watchExit(t, pid)
	must(t, unix.Kill(pid, unix.SIGSTOP))
	in.exits(exitFailed, `watchdog: no progress for 2s; \d of 8 clients are waiting`,
		fmt.Sprintf(`leader \(pid %d\) \[stopped\]`, pid), `client \d in worker \d \(pid \d+\), operation \d+`)
	exited(0)
}

func TestTimeoutFailsTheRun(t *testing.T) {
	var all []*invocation
	for _, via := range []string{"call", "async", "group", "slots"} {
		all = append(all, start(t, "-c 4 --procs 1 --mode doorbell-futex --flush 1 --timeout 1ms --via "+via+brief))
	}
	for _, in := range all {
		in.exits(exitFailed, `client \d: commit \d+ timed out after 1ms: use a longer --timeout`)
	}
}

func TestWithoutRing(t *testing.T) {
	child.Isolate(t, func() {
		waketest.Refuse(t, unix.SYS_IO_URING_SETUP, unix.EPERM)

		file := start(t, "-c 8 --procs 2 --format json"+brief).exits(0, `batched and doorbell are left out.*not permitted`).results()
		if got := labels(file); got != "per-waiter/futex doorbell-futex/futex" || len(file.Notes) != 1 {
			t.Errorf("ran %s, with notes %q", got, file.Notes)
		}
		start(t, "--mode per-waiter,doorbell").exits(exitFailed, `mode doorbell: .*unavailable.*not permitted`)

		t.Setenv("WAKEUP_BACKEND", "auto")
		if got := labels(start(t, "-c 8 --procs 2 --mode auto --format json"+brief).exits(0).results()); got != "auto/futex" {
			t.Errorf("ran %s", got)
		}
		matches(t, start(t, "doctor").exits(0).Stdout.String(), `io_uring wakes +no: `, `to get them .*seccomp`, `auto picks +futex`)
	})
}
