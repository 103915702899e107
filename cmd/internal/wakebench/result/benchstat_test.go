package result

import (
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestBenchstatFormatHasALineForEveryRun(t *testing.T) {
	f := fixture(t)
	lines := benchfmt.NewReader(strings.NewReader(written(t, f, Benchstat)), "results")
	names := map[string]bool{}
	for _, r := range f.Results {
		for _, run := range r.Runs {
			if !lines.Scan() {
				t.Fatalf("too few lines: %v", lines.Err())
			}
			line, ok := lines.Result().(*benchfmt.Result)
			if !ok {
				t.Fatalf("not a result: %v", lines.Result())
			}
			if got, _ := line.Value("ops/s"); got != run.OpsPerSec {
				t.Errorf("%s: %v ops/s, want %v", line.Name, got, run.OpsPerSec)
			}
			names[line.Name.String()] = true
		}
	}
	if len(names) != len(f.Results) {
		t.Errorf("%d names for %d cases", len(names), len(f.Results))
	}
}

func TestRealBenchstatComparesModes(t *testing.T) {
	f := NewFile("test")
	addRuns(f, Case{Workload: Commit, Mode: "per-waiter", Clients: 64}, 98, 99, 100, 100, 101, 102)
	addRuns(f, Case{Workload: Commit, Mode: "doorbell", Clients: 64}, 298, 299, 300, 300, 301, 302)
	addRuns(f, Case{Workload: Commit, Mode: "x/sync pool-2", Clients: 64}, 48, 49, 50, 50, 51, 52)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "benchstat"), "-col", "/mode", "-")
	cmd.Stdin = strings.NewReader(written(t, f, Benchstat))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{"per-waiter", "doorbell", "x_sync_pool-2", "Commit/clients=64/procs=0", "+200.00%", "-50.00%"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}
