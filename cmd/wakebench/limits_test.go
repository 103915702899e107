//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

const fourGiBOfAddresses = "--as=4294967296"

// startUnder runs wakebench under one of prlimit's limits.
func startUnder(t *testing.T, limit, args string) *invocation {
	t.Helper()
	if hook.Race {
		t.Skip("the race detector needs terabytes of address space")
	}
	return start(t, args, testenv.Program(t, "prlimit"), limit)
}

// refuses expects one line that matches cause, and the pointer to --help.
func (in *invocation) refuses(cause string) {
	in.t.Helper()
	in.exits(exitUsage, `^wakebench: .*`+cause+`.*\nSee .*\n$`)
}

func TestRunBeyondAResourceLimitIsRefused(t *testing.T) {
	const crowd = "-c 500000 --procs 1 --mode doorbell-futex"
	for _, c := range []struct{ limit, args, cause string }{
		{fourGiBOfAddresses, crowd, "ulimit -v"},
		{"--data=1073741824", crowd, "ulimit -d"},
		{"--fsize=1000000", tinyRun, "ulimit -f"},
		{"--nofile=100", "syncrep --standbys 64 " + tinyRun, "ulimit -n"},
	} {
		t.Run(c.cause, func(t *testing.T) { startUnder(t, c.limit, c.args).refuses(c.cause + " leaves") })
	}
}

func TestRunWithinAResourceLimitRuns(t *testing.T) {
	startUnder(t, fourGiBOfAddresses, tinyRun).exits(0)
}

func TestVastSweepIsRefused(t *testing.T) {
	list := func(first, last int) string {
		var values []string
		for n := first; n <= last; n++ {
			values = append(values, strconv.Itoa(n))
		}
		return strings.Join(values, ",")
	}
	startUnder(t, fourGiBOfAddresses, "--mode doorbell-futex -c "+list(1000, 3000)+" --procs "+list(1, 1000)).
		refuses("2001000 combinations, and the limit is 10000")
}

func TestSwarmOfResultsIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "swarm.json")
	must(t, os.WriteFile(path, []byte(`{"schema":1,"results":[`+strings.Repeat("{},", 3_000_000)+"{}]}"), 0o600))
	startUnder(t, fourGiBOfAddresses, "report --format table "+path).refuses(`swarm.json: .*limit of 200000 entries in "results"`)
}
