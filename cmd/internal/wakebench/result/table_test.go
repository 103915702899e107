package result

import (
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func addRuns(f *File, c Case, opsPerSec ...float64) {
	for _, ops := range opsPerSec {
		f.Add(c, Figures{OpsPerSec: ops})
	}
}

func written(t *testing.T, f *File, format Format) string {
	t.Helper()
	var b strings.Builder
	if err := f.Write(&b, format); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// wantInTable looks for each phrase, ignoring alignment and line breaks.
func wantInTable(t *testing.T, f *File, phrases ...string) {
	t.Helper()
	table := written(t, f, Table)
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(table), " "), phrase) {
			t.Errorf("no %q in\n%s", phrase, table)
		}
	}
}

func TestEachRowIsComparedWithItsOwnBaseline(t *testing.T) {
	f := NewFile("test")
	addRuns(f, Case{Workload: Commit, Mode: "x/sync semaphore", Clients: 8}, 30)
	addRuns(f, Case{Workload: Commit, Mode: "per-waiter", Clients: 8}, 10)
	addRuns(f, Case{Workload: Commit, Mode: "per-waiter", Clients: 16}, 20)
	addRuns(f, Case{Workload: Commit, Mode: "x/sync semaphore", Clients: 16}, 30)
	addRuns(f, Case{Workload: Commit, Mode: "x/sync semaphore", Clients: 32}, 31)
	addRuns(f, Case{Workload: Commit, Mode: "per-waiter", Clients: 32, Settings: Settings{FlushUS: 5}}, 1)
	addRuns(f, Case{Workload: SyncRep, Mode: "per-waiter", Variant: "base"}, 100)
	addRuns(f, Case{Workload: SyncRep, Mode: "per-waiter", Variant: "all"}, 110)
	addRuns(f, Case{Workload: SyncRep, Mode: "doorbell", Variant: "base"}, 440)
	addRuns(f, Case{Workload: SyncRep, Mode: "doorbell", Variant: "all"}, 880)
	addRuns(f, Case{Workload: Replay, Variant: "none", MaxSenders: 10}, 500)
	addRuns(f, Case{Workload: Replay, Variant: "scan", MaxSenders: 10}, 125)
	wantInTable(t, f,
		"semaphore 30 3.00x (1 run)", "semaphore 30 1.50x (1 run)", "semaphore 31 -",
		"vs base vs per-waiter", "all 110 1.10x (1 run) baseline", "all 880 2.00x (1 run) 8.00x (1 run)",
		"records/s vs none", "scan 125 0.25x (1 run)")
}

func TestRoutesAreComparedInTheSameModeAndSize(t *testing.T) {
	f := NewFile("test")
	add := func(mode, via string, payload int, ops float64) {
		addRuns(f, Case{Workload: Commit, Mode: mode, Via: via, Clients: 8, Payload: payload, Settings: Settings{TimeoutUS: 2e6}}, ops)
	}
	add("per-waiter", ViaCall, 0, 10)
	add("doorbell", ViaCall, 0, 200)
	wantInTable(t, f, "in one process, via call, timeout 2s", "doorbell 200 20.0x (1 run)")
	add("doorbell", ViaAsync, 0, 800)
	add("doorbell", ViaCall, 4096, 50)
	add("doorbell", ViaAsync, 4096, 75)
	wantInTable(t, f, "mode, via", "vs per-waiter vs call", "doorbell, async 800 - 4.00x (1 run)",
		"payload 4,096 bytes doorbell, call 50 - baseline doorbell, async 75 - 1.50x (1 run)")
	add("doorbell", ViaSlots, 0, 100)
	wantInTable(t, f, "vs slots", "doorbell, call 200 20.0x (1 run) 2.00x (1 run)", "doorbell, async 800 - 8.00x (1 run)")

	const name = "BenchmarkCommit/mode=doorbell/via=async/payload=4096/timeout_us=2000000/clients=8/procs=0 "
	if out := written(t, f, Benchstat); !strings.Contains(out, name) {
		t.Errorf("no %q in\n%s", name, out)
	}
}

func TestTableEchoesSettingsAndNotes(t *testing.T) {
	f := NewFile("v9")
	f.Interrupted, f.Notes = true, []string{"left out batched: no ring"}
	wantInTable(t, f, "No run finished.", "Interrupted")
	c := Case{Workload: SyncRep, Mode: "doorbell", Variant: "all", Clients: 4096, Procs: 8, Settings: Settings{
		DurationSec: 2, WarmupSec: 0.5, FlushUS: 110, Rate: 5000, Standbys: 3, StandbyNames: "ANY 2 (*)", Level: "apply",
	}}
	f.Add(c, Figures{OpsPerSec: 1, FlushMeasuredUS: 171})
	wantInTable(t, f, "wakebench v9", "171us", "Note: left out batched: no ring",
		"syncrep: 4,096 clients in 8 worker processes, variant all, flush 110us, open loop at 5000/s, "+
			"3 standbys, standby names ANY 2 (*), level apply, 1 run of 2s after 500ms of warmup")
	addRuns(f, Case{Workload: Commit, Settings: Settings{Transactions: 500}}, 1, 2)
	wantInTable(t, f, "2 runs of at least 500 commits")
}

func TestTableShowsWhenNoGroupsFormed(t *testing.T) {
	f := NewFile("test")
	f.Add(Case{Workload: GroupClear, Mode: "idle"}, Figures{GroupFigures: &GroupFigures{}})
	f.Add(Case{Workload: GroupClear, Mode: "busy"}, Figures{GroupFigures: &GroupFigures{
		GroupedFraction: 0.875, GroupSizes: []SizeBucket{{1, 1, 10}, {2, 3, 30}},
	}})
	wantInTable(t, f, "idle 0 0%", "busy 0 87.5%", "idle - -", "busy 25% 75%")
}

func TestTableFitsATerminal(t *testing.T) {
	for line := range strings.SplitSeq(written(t, fixture(t), Table), "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("wider than 80 columns: %q", line)
		}
	}
}

// fill gives every string within v the text.
func fill(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), text)
		fill(v.Index(1), text)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, text)
			}
		}
	}
}

func TestTextCannotControlTheTerminalOrForgeALine(t *testing.T) {
	const text = "a\x1b[2J\r\u009b\u202e\x7f\U000e0001\nBenchmarkForged 1 1 ns/op"
	f := &File{Schema: Schema}
	fill(reflect.ValueOf(f).Elem(), text)
	f.Results[1].Mode = PerWaiter
	for _, format := range []Format{Table, JSON, Benchstat} {
		if out := written(t, f, format); strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s: control characters in %q", format, out)
		}
	}
	if out := written(t, f, Benchstat); strings.Contains(out, "\nBenchmarkForged") {
		t.Errorf("a forged line in\n%s", out)
	}
	if back, err := Read(strings.NewReader(written(t, f, JSON))); err != nil || back.Env != f.Env {
		t.Errorf("JSON changed the text: %+v, %v", back, err)
	}
}

func TestLatencyHasRatiosAndIntervals(t *testing.T) {
	f := NewFile("test")
	for _, slower := range []float64{1.9, 2, 2.1} {
		f.Add(Case{Mode: PerWaiter}, Figures{OpsPerSec: 1, Latency: Latency{P50: 10, P99: 100}})
		f.Add(Case{Mode: Batched}, Figures{OpsPerSec: 1, Latency: Latency{P50: 5, P99: 100 * slower}})
	}
	wantInTable(t, f, "p50 latency p99 latency", "batched 0.50x (0.50-0.50) 2.00x (1.76-2.26)")
}

func TestRunWithoutASampleDoesNotLowerTheMedian(t *testing.T) {
	f := NewFile("test")
	for _, us := range []float64{0, 0, 30} {
		f.Add(Case{}, Figures{WakeLatency: Latency{P99: us}, PSSBytes: int64(us), WakeSyscallsPerOp: us})
	}
	if r := f.Results[0]; r.WakeLatency.P99 != 30 || r.PSSBytes != 30 || r.WakeSyscallsPerOp != 0 {
		t.Errorf("got %+v", r.Figures)
	}
}

func TestUnits(t *testing.T) {
	for _, tc := range [][2]string{
		{FormatNumber(0), "0"}, {FormatNumber(0.002149), "0.00215"}, {FormatNumber(999.4), "999"},
		{FormatNumber(999.6), "1k"}, {FormatNumber(81234), "81.2k"}, {FormatNumber(4.118e6), "4.12M"},
		{FormatMicros(0.047), "47ns"}, {FormatMicros(1250), "1.25ms"}, {FormatMicros(3e6), "3s"},
		{FormatPercent(0), "0%"}, {FormatPercent(1e-6), "<0.01%"}, {FormatPercent(0.0025), "0.25%"}, {FormatPercent(1), "100%"},
		{FormatCount(999), "999"}, {FormatCount(1000000), "1,000,000"}, {formatBytes(3 << 19), "1.5MiB"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %s, want %s", tc[0], tc[1])
		}
	}
}
