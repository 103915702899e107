package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/cmd/internal/wakestat"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

var wakestatRole = child.Register("wakestat", main)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func start(t *testing.T, args ...string) *child.Child {
	return child.Start(t, wakestatRole, child.Options{Args: args})
}

func output(t *testing.T, args ...string) string { return start(t, args...).Exits(0).Stdout.String() }

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
}

var config = shm.Config{Size: 3 << 20, Fresh: true}

func open(path string, run func([]int) error) (*shm.Segment, *sema.Set, *group.Group[int]) {
	seg := must(shm.OpenOrCreate(path, config))
	set := must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: 64}))
	return seg, set, must(group.Open(set, "commits", group.Config[int]{Run: run}))
}

func succeed([]int) error { return nil }

// hungService has a leader that hangs, and 15 followers.
var hungService = child.Register("service", func() {
	_, set, commits := open(os.Args[1], func([]int) error { fmt.Println("leading"); select {} })
	for range 16 {
		go func() { _ = commits.Submit(context.Background(), 0) }()
	}
	for inspect.Of(set).Waiters < 15 {
		runtime.Gosched()
	}
	fmt.Println("stuck")
	select {}
})

func startService(t *testing.T, path string) *child.Child {
	service := peertest.StartAt(t, path, hungService)
	service.AwaitLines(2)
	return service
}

func segmentPath(t *testing.T) string { return filepath.Join(t.TempDir(), "segment") }

func TestTableOpensWithTheVerdict(t *testing.T) {
	path := segmentPath(t)
	service := startService(t, path)
	service.Stop()
	pid := service.PID()
	matches(t, output(t, path),
		fmt.Sprintf(`\A15 waiters on "commits", whose leader, PID %d, has been in its batch( for \d+ s)? and is stopped\.\n\n`, pid),
		`^`+path+`: live, 2\.\d MiB of 3\.\d MiB used, 0 deaths so far$`,
		fmt.Sprintf(`^%d +wakestat\.test +stopped +(io_uring|futex)`, pid),
		`^commits +group +slots +[\d.]+ KiB +int$`,
		`^  slots +\d+ of 64 taken$`,
		fmt.Sprintf(`^group "commits"\n  waiters +15: 15 in PID %d \(stopped\)\n  batch +PID %[1]d \(stopped\), \d+ items?, for .* s$`, pid),
	)
	service.Kill()
	matches(t, output(t, path), `\AThe segment is stale`, fmt.Sprintf(`^%d +wakestat\.test +dead`, pid), `^  waiters +none\n  batch +PID \d+ \(dead\)`)
}

func TestNamesReachNoTerminalAsControlCodes(t *testing.T) {
	const name = "\x1b[2J\u009b\u202e\x7f\n\t\U000e0001é"
	dir := t.TempDir()
	path := filepath.Join(dir, name)
	seg := must(shm.Create(path, config))
	defer seg.Close()
	set := must(sema.OpenSet(seg, name, sema.SetConfig{Slots: 4}))
	primary := must(syncrep.OpenPrimary(t.Context(), set, name+"primary", syncrep.Config{Count: 2, Names: []string{name}}))
	must(primary.Connect(t.Context(), name))
	must(syncrep.OpenQueue(set, name+"queue")).CloseWithError(fmt.Errorf("%s", name))
	var listed strings.Builder
	check(must(wakestat.List(dir, nil)).WriteTable(&listed))
	encoded := output(t, "--format", "json", path)
	for _, text := range []string{output(t, path), encoded, listed.String(), start(t, path+"typo").Exits(1).Stderr.String()} {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\n\t") || !strings.Contains(text, "é") {
			t.Errorf("printed %q", text)
		}
	}
	var report inspect.Report
	check(json.Unmarshal([]byte(encoded), &report))
	if report.Regions[0].Name != name || report.Primitives[1].Standbys[0].Name != name {
		t.Errorf("the JSON has %+v", report)
	}
}

func TestExitStatusTellsBadUsageFromABadSegment(t *testing.T) {
	path, foreign := segmentPath(t), segmentPath(t)
	seg := must(shm.Create(path, config))
	defer seg.Close()
	check(os.WriteFile(foreign, []byte("hello"), 0o600))
	for args, want := range map[string]struct {
		status int
		says   string
	}{
		"SEG-typo":                            {1, "no such file"},
		"main.go":                             {1, `write "./main.go"`},
		foreign:                               {1, "foreign file"},
		"--watch 1 SEG-typo":                  {1, "no such file"},
		"--metrics-addr 127.0.0.1:0 SEG-typo": {1, "no such file"},
		"SEG SEG":                             {2, "at most 1 arg"},
		"--pid 0":                             {2, "1 or more"},
		"--pid 1 SEG":                         {2, "takes no SEGMENT"},
		"--frob":                              {2, "unknown flag"},
		"--format xml SEG":                    {2, "use table or json"},
		"--watch 0 SEG":                       {2, "10ms or more"},
		"--watch soon SEG":                    {2, "a number of seconds"},
		"--metrics-addr 127.0.0.1:0":          {2, "needs a SEGMENT"},
		"--metrics-addr 9464 SEG":             {2, "HOST:PORT"},
		"--metrics-addr 127.0.0.1:99999 SEG":  {2, "invalid port"},
		"--metrics-addr 127.0.0.1:0 --watch 1 SEG": {2, "takes no --watch"},
	} {
		c := start(t, strings.Fields(strings.ReplaceAll(args, "SEG", path))...).Exits(want.status)
		if !strings.Contains(c.Stderr.String(), want.says) || c.Stdout.String() != "" {
			t.Errorf("%s: printed %q and %q", args, &c.Stdout, &c.Stderr)
		}
	}
	if _, err := os.Stat(path + "-typo"); err == nil {
		t.Error("a typo has made a file")
	}
}

func TestListHasSegmentsAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	live := must(shm.Create(filepath.Join(dir, "live"), config))
	defer live.Close()
	check(must(shm.Create(filepath.Join(dir, "stale"), config)).Close())
	whole := must(os.ReadFile(filepath.Join(dir, "stale")))
	for name, contents := range map[string][]byte{"cut": whole[:999], "old": slices.Concat(whole[:8], []byte{1}, whole[9:]), "other": []byte("hello"), "empty": nil} {
		check(os.WriteFile(filepath.Join(dir, name), contents, 0o600))
	}
	check(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	var table strings.Builder
	check(must(wakestat.List(dir, nil)).WriteTable(&table))
	matches(t, table.String(), `\ANAME +SIZE +PROCESSES +STATE
cut +- +- +not a whole wakeup segment: truncated to 999 of \d+ bytes
live +3\.\d MiB +1 +live
old +3\.\d MiB +0 +stale; layout 1, which only its own release can read
stale +3\.\d MiB +0 +stale
\z`)
}

func TestNameWithoutASlashIsInDevShmAndListedThere(t *testing.T) {
	name := fmt.Sprint("wakeup-test-wakestat-", os.Getpid())
	seg, err := shm.Create(name, config)
	if err != nil {
		testenv.Missing(t, "/dev/shm: "+err.Error())
	}
	defer seg.Close()
	defer func() { check(seg.Remove()) }()
	matches(t, output(t, name), `\A/dev/shm/`+name+`: live`)
	matches(t, output(t), `^`+name+` +3\.\d MiB +1 +live$`)
	matches(t, output(t, "--format=json"), `{"name":"`+name+`","size":\d+,"processes":1,"stale":false,"layout":3}`)
}

func TestWatchFollowsARestartUntilItIsInterrupted(t *testing.T) {
	path := segmentPath(t)
	first := startService(t, path)
	watcher := start(t, path, "--watch", "10ms", "--format", "json")
	awaitLeader := func(pid int) {
		for seen := false; !seen; {
			var r inspect.Report
			check(json.Unmarshal([]byte(watcher.Line()), &r))
			seen = len(r.Primitives) == 2 && len(r.Primitives[1].Holders) == 1 && r.Primitives[1].Holders[0].PID == pid
		}
	}
	awaitLeader(first.PID())
	first.Kill()
	check(shm.Remove(path))
	watcher.Said("no such file")
	awaitLeader(startService(t, path).PID())
	check(watcher.Signal(syscall.SIGINT))
	watcher.Exits(0)
}

func export(t *testing.T, path string) (scrape func() (int, string)) {
	url := start(t, "--metrics-addr", "127.0.0.1:0", path).Said(`serving (\S+)\n`)
	return func() (int, string) {
		response, err := http.Get(url)
		check(err)
		defer response.Body.Close()
		return response.StatusCode, string(must(io.ReadAll(response.Body)))
	}
}

func TestExportIsWhatACollectorInsideGives(t *testing.T) {
	path := segmentPath(t)
	seg, set, commits := open(path, succeed)
	defer seg.Close()
	queue := must(syncrep.OpenQueue(set, "applied"))
	check(commits.Submit(t.Context(), 0))
	check(queue.Advance(7))
	defer must(queue.Enqueue(t.Context(), 9)).Cancel()
	collector := must(metrics.New(metrics.Config{Sources: map[string]metrics.Source{"slots": set, "commits": commits, "applied": queue}}))
	defer collector.Close()
	registry, inside := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(collector)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(inside, httptest.NewRequest(http.MethodGet, "/", nil))

	_, outside := export(t, path)()
	if outside != inside.Body.String() {
		t.Errorf("from outside:\n%s\nfrom inside:\n%s", outside, inside.Body)
	}
	matches(t, outside, `^wakeup_primitive_waiters{source="applied"} 1$`, `^wakeup_group_size_count{source="commits"} 1$`)
	promtool := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(outside)
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestExportOfASegmentWithNoSetStillHasItsProcesses(t *testing.T) {
	path := segmentPath(t)
	seg := must(shm.Create(path, config))
	must(sema.OpenSemaphore(seg, "tokens"))
	check(seg.Close())
	_, page := export(t, path)()
	matches(t, page, `^wakeup_peers{source="segment"} 0$`, `^wakeup_primitive_waiters{source="tokens"} 0$`)
}

func TestExportFollowsAServiceThroughEachWayOfFailing(t *testing.T) {
	path := segmentPath(t)
	service := startService(t, path)
	scrape := export(t, path)
	shows := func(patterns ...string) {
		t.Helper()
		_, page := scrape()
		matches(t, page, patterns...)
	}
	service.Stop()
	shows(`^wakeup_primitive_waiters{source="commits"} 15$`, `^wakeup_peers{source="slots"} 1$`, `^wakeup_broken{source="commits"} 0$`)
	service.Await("an age", func() bool {
		_, page := scrape()
		return !strings.Contains(page, "wakeup_hold_age_seconds{source=\"commits\"} 0\n")
	})

	service.Kill()
	shows(`^wakeup_peers{source="slots"} 0$`)
	service = startService(t, path) // which Fresh allows, since the exporter is not attached
	shows(`^wakeup_peers{source="slots"} 1$`, `^wakeup_peer_deaths_total{source="slots"} 0$`)

	survivor, _, _ := open(path, succeed)
	defer survivor.Close()
	service.Kill()
	survivor.Recover()
	shows(`^wakeup_broken{source="commits"} 1$`, `^wakeup_segment_name_lost{source="slots"} 0$`)

	check(shm.Remove(path))
	successor, _, _ := open(path, succeed)
	defer successor.Close()
	shows(`^wakeup_broken{source="commits"} 1$`, `^wakeup_segment_name_lost{source="slots"} 1$`)
	check(survivor.Close())
	shows(`^wakeup_broken{source="commits"} 0$`, `^wakeup_segment_name_lost{source="slots"} 0$`)

	check(errors.Join(successor.Remove(), successor.Close()))
	if status, page := scrape(); status != http.StatusInternalServerError || !strings.Contains(page, "no such file") {
		t.Errorf("with no segment: %d %s", status, page)
	}
}
