//go:build linux

package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestBadUsageIsRefusedBeforeAnyRun(t *testing.T) {
	dir := t.TempDir()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer busy.Close()
	expand := strings.NewReplacer("DIR", dir, "BUSY", busy.Addr().String()).Replace

	for _, c := range []struct{ args, want string }{
		{"-c 0", `--clients 0 is out of range: use 1 to 1000000`},
		{"-c 8,1000001", `--clients 1000001 is out of range`},
		{"-c many", `"-c, --clients" flag: "many" is not a whole number`},
		{"-c 4,096", `a comma separates the values of a list`},
		{"-c 2M", `--clients 2000000 is out of range`},
		{"-clients 16", `-clients needs two dashes: use --clients`},
		{"syncrep -standbys=2", `use --standbys`},
		{"--payload 17MiB", `--payload 17825792 is out of range`},
		{"-t -1", `"-1" is negative`},
		{"--cpus 0", `--cpus 0 is out of range: use 1 to \d+, the processors that this process may use`},
		{"replay --cpus 1,9999", `--cpus 9999 is out of range`},
		{"--out DIR/x.png", `writes no .png files`},
		{"--format table --out DIR/x.json", `is named as json, but --format is table`},
		{"report DIR/absent.json --out DIR/x.png", `writes no .png files`},
		{"survey --out DIR/x.json", `must end in .html`},
		{"survey --out DIR/absent/x.html", `--out .* cannot be written: no such file`},
		{"survey -c -1", `--clients -1 is out of range`},
		{"-c 1000000 --mode per-waiter", `blocks a thread for each client.*--mode doorbell`},
		{"-c 8190 --procs 0 --mode per-waiter", `the limit is 8189 in one process`},
		{"groupclear -c 8190 --procs 0 --mode per-waiter", `the limit is 8189 in one process`},
		{"syncrep -c 8100 --procs 0 --standbys 64 --mode per-waiter", `the limit is 8062 in one process`},
		{"replay --max-senders 9000 --senders 8191 --mode per-waiter", `a thread for each sender, and the limit is 8190`},
		{"--procs -1", `--procs -1 is out of range: use 0 to 1000`},
		{"--mode fast", `--mode "fast" is unknown: use per-waiter, batched, doorbell-futex, doorbell, auto, auto-futex`},
		{"--mode=", `"--mode".*a value is missing`},
		{"--via pigeon", `--via "pigeon" is unknown: use call, async, group, slots`},
		{"--via=", `"--via".*a value is missing`},
		{"--via call,async --mode per-waiter", `--via async .*--mode per-waiter.*use doorbell-futex`},
		{"--via async -R 1000", `--via async .*cannot follow --rate`},
		{"--via call,slots --payload 64 -c 8", `--via slots .*takes no --payload`},
		{"--via group --payload 0,64 -c 8", `--via group .*takes no --payload`},
		{"--payload 16777217", `--payload 16777217 is out of range: use 0 to 16777216`},
		{"--payload 16777216 -c 1000000 --mode doorbell-futex", `needs about \d+ MiB of memory.*a smaller --payload`},
		{"--timeout -1", `--timeout -1s is out of range`},
		{"--think -1us", `--think -1µs is out of range: use 0s to 1m0s`},
		{"syncrep --think 61", `--think 1m1s is out of range`},
		{"--think 50us -R 1000", `--think and --rate both`},
		{"--think 50us --via call,async", `--via async .*--think: use --via call`},
		{"groupclear --think 50us", `unknown flag: --think`},
		{"-T -1", `--duration -1s is out of range`},
		{"-T 0", `--duration 0s is out of range`},
		{"-T soon", `number of seconds`},
		{"-T 1 -t 5", `duration transactions`},
		{"--warmup -1ms", `--warmup -1ms is out of range`},
		{"--flush 110", `--flush 1m50s is out of range`},
		{"--settle 48h", `--settle .* is out of range`},
		{"--runs 0", `--runs 0 is out of range`},
		{"-R NaN", `"NaN" is not a number`},
		{"--format xml", `"xml".*json`},
		{"--out DIR/absent/x", `--out .* cannot be written: no such file`},
		{"--out DIR", `--out .* cannot be written: is a directory`},
		{"--wal DIR/absent", `--wal .* is not a writable directory`},
		{"--metrics-addr BUSY", `--metrics-addr: .*address already in use`},
		{"--metrics-linger 1", `needs --metrics-addr`},
		{"--hold 1ms", `unknown flag: --hold`},
		{"comit", `command "comit" is unknown: use commit, `},
		{"groupclear --hold -1", `--hold -1s is out of range`},
		{"groupclear -c 200000", `out of range for groupclear.*use 1 to 131072`},
		{"syncrep --variant scan", `--variant "scan" is unknown: use base, `},
		{"syncrep --level sync", `--level "sync" is unknown: use write, flush, apply`},
		{"syncrep --standbys -1", `--standbys -1 is out of range`},
		{"syncrep --standby-names 2(s1", `--standby-names: `},
		{"syncrep --listen :0", `is not loopback`},
		{"syncrep --listen BUSY", `--listen: .*address already in use`},
		{"replay --max-senders 0", `--max-senders 0 is out of range`},
		{"replay --max-senders 100,10 --senders 11", `--senders 11 is out of range: use 0 to 10`},
		{"report", `at least 1 arg`},
		{"report DIR/absent.json --out DIR/page.html", `absent.json`},
		{"report DIR/absent.json --out DIR/absent/page.html", `--out .* cannot be written: no such file`},
	} {
		t.Run(c.args, func(t *testing.T) {
			if out := start(t, expand(c.args)).exits(exitUsage, c.want).Stdout.String(); out != "" {
				t.Errorf("standard output: %s", out)
			}
		})
	}
	isEmpty(t, dir)
}

func TestBadUsageNeverShowsAParsersOwnError(t *testing.T) {
	root := rootCommand()
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if err := flag.Value.Set(`1x"`); err != nil && flag.Value.Type() != "bool" && strings.Contains(strings.ToLower(err.Error()), "parse") {
				t.Errorf("%s --%s: %v", cmd.Name(), flag.Name, err)
			}
		})
	}
}

func TestRefusedCommandKeepsOlderResults(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.json")
	must(t, os.WriteFile(out, []byte("older"), 0o600))
	start(t, "-c 0 --out "+out).exits(exitUsage)
	if text, _ := os.ReadFile(out); string(text) != "older" {
		t.Errorf("the file now holds %q", text)
	}
}

func TestHelpAndVersion(t *testing.T) {
	matches(t, start(t, "--help").exits(0).Stdout.String(), `Examples:`, `doorbell-futex`, `--flush duration .*default 110us`)
	matches(t, start(t, "syncrep --help").exits(0).Stdout.String(), `Examples:`, `--standby-names`)
	matches(t, start(t, "--version").exits(0).Stdout.String(), `^wakebench \S+\n$`)
}

func TestDoctorExplainsTheSetting(t *testing.T) {
	t.Setenv("WAKEUP_BACKEND", "futex")
	matches(t, start(t, "doctor").exits(0).Stdout.String(), `auto picks +futex\(2\), because WAKEUP_BACKEND=futex`)
	t.Setenv("WAKEUP_BACKEND", "fastest")
	start(t, "doctor").exits(exitFailed, `WAKEUP_BACKEND.*fastest`)
	start(t, "--mode auto").exits(exitUsage, `WAKEUP_BACKEND.*fastest`)
}
