//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

const tinyRun = "-c 2 --procs 1 --mode per-waiter,doorbell-futex" + brief

// storedResults runs a benchmark, and returns the name of its result file.
func storedResults(t *testing.T, args string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "r.json")
	start(t, args+" --format json --out "+path).exits(0)
	return path
}

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// onFullDisk returns a wrapper under which dir is a full disk, where a file
// named out holds "older". What is on that disk in the end is copied to after.
func onFullDisk(t *testing.T, dir, after string) []string {
	t.Helper()
	unshare := testenv.Program(t, "unshare")
	if exec.Command(unshare, "-rm", "mount", "-t", "tmpfs", "full", dir).Run() != nil {
		t.Skip("needs a user namespace, to mount a small disk")
	}
	const script = `dir=$1 after=$2; shift 2
		mount -t tmpfs -o nr_blocks=1 full "$dir" && printf older >"$dir/out" || exit 99
		"$@"; status=$?
		cp -R "$dir/." "$after"; exit $status`
	return []string{unshare, "-rm", "sh", "-c", script, "sh", dir, after}
}

func TestFullDiskLosesNeitherOutput(t *testing.T) {
	for _, c := range []struct {
		name, args string
		status     int
		whole      string
	}{
		{"run", tinyRun + " --runs 4 --format json", exitFailed, `(?s)^\{.*"doorbell-futex".*\n\}\n$`},
		{"report", "report " + storedResults(t, tinyRun), exitUsage, `(?s)^<!DOCTYPE html>.*</html>\s*$`},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, after := t.TempDir(), t.TempDir()
			in := start(t, c.args+" --out "+dir+"/out", onFullDisk(t, dir, after)...)
			in.exits(c.status, `/out" cannot be written: no space left on device; .*standard output`)
			matches(t, in.Stdout.String(), c.whole)
			matches(t, contents(t, after+"/out"), `^older$`)
			must(t, os.Remove(after+"/out"))
			isEmpty(t, after)
		})
	}
}

func TestCtrlCDoesNotHideAFailedWrite(t *testing.T) {
	in := start(t, tinyRun+" --runs 1000 --format json --out /dev/full")
	in.child("leader", in.child("leader", 0)) // a second leader means that one run is done
	must(t, unix.Kill(-in.PID(), unix.SIGINT))
	in.exits(exitInterrupted, `no space left on device`).results()
}

func TestOutMayBeStandardOutput(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"/proc/self/fd/1", "-"} {
		start(t, tinyRun+" --format json --out "+name).exits(0).results()
	}
	isEmpty(t, dir)
}

func TestOutMayBeNamedForItsFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	start(t, tinyRun+" --out run.json").exits(0, `One wake for each process`, `Wrote run.json`)
	start(t, tinyRun+" --out run.html").exits(0)
	matches(t, contents(t, "run.html"), `^<!DOCTYPE html>`)
	matches(t, start(t, "report run.json --out -").exits(0, `^$`).Stdout.String(), `^<!DOCTYPE html>`)
	matches(t, start(t, "report - --format table", "sh", "-c", `exec "$@" <run.json`, "sh").exits(0).Stdout.String(), `--out run.json`)
}

func TestReportSaysWhichFileItWrote(t *testing.T) {
	results := storedResults(t, tinyRun)
	t.Chdir(t.TempDir())
	for args, name := range map[string]string{"": "report.html", " --out c.svg": "c.svg", " --format table --out t.txt": "t.txt"} {
		matches(t, start(t, "report "+results+args).exits(0, "^Wrote "+name+"\n$").Stdout.String(), `^$`)
		matches(t, contents(t, name), `doorbell-futex`)
	}
}

func TestReportPrintsStoredResultsAgain(t *testing.T) {
	commit, replay := storedResults(t, tinyRun), storedResults(t, "replay --variant none --max-senders 1"+brief)
	dir := t.TempDir()
	t.Chdir(dir)
	reprint := func(args string) *invocation { return start(t, "report --format "+args).exits(0, `^$`) }

	stored := reprint("json " + commit)
	if got := stored.Stdout.String(); got != contents(t, commit) {
		t.Errorf("the JSON became:\n%s", got)
	}
	var table strings.Builder
	must(t, stored.results().Write(&table, "table"))
	if got := reprint("table " + commit).Stdout.String(); got != table.String() {
		t.Errorf("got:\n%s\nwant:\n%s", got, &table)
	}
	matches(t, reprint("benchstat "+commit).Stdout.String(), `BenchmarkCommit/mode=per-waiter`)

	if joined := reprint("json " + commit + " " + replay).results(); len(joined.Results) != 3 {
		t.Errorf("joined: %+v", joined)
	}
	matches(t, reprint("table "+commit+" "+commit).Stdout.String(), `(?s)^==> r.json <==\n.*\n\n==> r.json <==\n`)
	start(t, "report --format json "+commit+" "+commit).exits(exitUsage, `cannot be one result file`)
	start(t, "report --format xml "+commit).exits(exitUsage, `--format "xml" is unknown: use html, table`)
	isEmpty(t, dir)
}
