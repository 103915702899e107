package result

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// fixturePath holds short runs of every workload, as schema 1 wrote them.
// Every later release must read it, so it is never regenerated.
const fixturePath = "testdata/schema1.json"

func fixture(t testing.TB) *File {
	t.Helper()
	f, err := ReadFile(fixturePath)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func fixtureText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile(fixturePath)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// leaves lists every value in a JSON document by its path.
func leaves(t *testing.T, document string) map[string]any {
	t.Helper()
	var tree any
	if err := json.Unmarshal([]byte(document), &tree); err != nil {
		t.Fatal(err)
	}
	all := map[string]any{}
	var walk func(path string, v any)
	walk = func(path string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for key, child := range v {
				walk(path+"/"+key, child)
			}
		case []any:
			for i, child := range v {
				walk(path+"/"+FormatCount(i), child)
			}
		default:
			all[path] = v
		}
	}
	walk("", tree)
	return all
}

func TestSchema1FileKeepsEveryValue(t *testing.T) {
	got := leaves(t, written(t, fixture(t), JSON))
	for path, want := range leaves(t, fixtureText(t)) {
		if got[path] != want {
			t.Errorf("%s = %v, want %v", path, got[path], want)
		}
	}
}

// These two files are as those releases wrote them.
func TestReleasedFilesOpenAndTheirMemoryIsNotTakenForPSS(t *testing.T) {
	for _, release := range []string{"ad43b39", "516ca0e"} {
		f, err := ReadFile("testdata/" + release + ".json")
		if err != nil {
			t.Fatal(err)
		}
		wantInTable(t, f, "summed mode", "threads RSS", formatBytes(float64(f.Results[0].PeakRSSBytes)), "overstates memory", "(doorbell over per-waiter)")
		if out := written(t, f, Table) + written(t, f, JSON); strings.Contains(strings.ToLower(out), "pss") || f.Results[0].CPUs != 2 {
			t.Errorf("%s:\n%s", release, out)
		}
	}
}

func TestResultWithNoRouteWasMeasuredOnTheOnlyOne(t *testing.T) {
	for _, r := range fixture(t).Results {
		if want := map[string]string{Commit: ViaSlots, SyncRep: ViaGroup}[r.Workload]; r.Via != want {
			t.Errorf("%s: via %q, want %q", r.Workload, r.Via, want)
		}
	}
}

func TestHowAFileWasSavedMakesNoDifference(t *testing.T) {
	text := fixtureText(t)
	var tree map[string]any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	sortedKeys, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	asUTF16 := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, variant := range map[string]string{
		"BOM":          "\uFEFF" + text,
		"CRLF":         strings.ReplaceAll(text, "\n", "\r\n"),
		"reordered":    string(sortedKeys),
		"unknown keys": strings.ReplaceAll(text, "{", `{"later": [1, {"x": null}],`),
		"1.0 for 1":    regexp.MustCompile(`(": \d+)([,}])`).ReplaceAllString(text, "$1.0$2"),
		"1e0 for 1":    regexp.MustCompile(`(": \d+)([,}])`).ReplaceAllString(text, "${1}e+0$2"),
		"UTF-16LE":     asUTF16(binary.LittleEndian),
		"UTF-16BE":     asUTF16(binary.BigEndian),
	} {
		if got, err := Read(strings.NewReader(variant)); err != nil || !reflect.DeepEqual(got, fixture(t)) {
			t.Errorf("%s: read differently; error %v", name, err)
		}
	}
}

func TestBadFileErrorNamesTheCause(t *testing.T) {
	one := func(result string) string { return `{"schema": 1,` + "\n" + `"results": [` + result + `]}` }
	for content, want := range map[string]string{
		"":                                "is empty",
		"\uFEFF \r\n":                     "is empty",
		`{"results": "new", "schema": 2}`: "schema 2 is newer",
		`{"name": "x"}`:                   `"schema" is missing`,
		`{"schema": "1"}`:                 `"schema" cannot be a JSON string`,
		"BenchmarkCommit 1 5 ops/s":       "--format json",
		"{\n\"schema\": 1,\n}":            "line 3: invalid JSON",

		`{"schema": 1, "interrupted": true}`: "interrupted before a run finished",

		one(""):                    "no results",
		one("") + "\n" + one(""):   "line 3: more follows",
		one("null"):                `result 1: "workload" is missing`,
		one(`{"clients": "many"}`): `line 2: "clients" cannot be a JSON string`,

		one(`{"procs": 2.0, "clients": 1.5}`):               `line 2: "clients" cannot be 1.5: it is out of range, or not a whole number`,
		`{"schema": 1, "invocations": [{"date": "today"}]}`: `"date" cannot be "today"`,

		one(`{"workload": "commit", "procs": -1}`):                  "negative",
		one(`{"workload": "commit", "ops_per_sec": -5}`):            "-5 is outside",
		one(`{"workload": "commit", "runs": [{"ops_per_sec": 5}]}`): `"ops_per_sec" is missing`,
	} {
		path := filepath.Join(t.TempDir(), "bad.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want the path and %q", content, err, want)
		}
	}
}

func TestFileCutAnywhereIsCalledTruncated(t *testing.T) {
	f := NewFile("tëst")
	addRuns(f, Case{Workload: Commit}, 1.5e-7)
	text := strings.TrimSpace(written(t, f, JSON))
	for n := 1; n < len(text); n++ {
		if _, err := Read(strings.NewReader(text[:n])); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("cut after %q: %v", text[:n], err)
		}
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	if _, err := Read(bytes.NewReader(make([]byte, maxFileBytes+1))); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v, want the limit", err)
	}
}

func TestSwarmOfEntriesIsRefusedBeforeItIsDecoded(t *testing.T) {
	testenv.Slow(t)
	swarm := func(entry string, n int) string { return "[" + strings.Repeat(entry+",", n-1) + entry + "]" }
	for _, c := range []struct{ list, members string }{
		{"results", `"results":` + swarm("{}", 3_000_000)},
		{"results", `"Results":` + swarm("null", maxResults+1) + `,"results":[]`},
		{"runs", `"results":` + swarm(`{"workload":"commit","runs":`+swarm("{}", 1000)+"}", 3000)},
		{"group_sizes", `"results":[{"workload":"commit","runs":[{"group_sizes":` + swarm("{}", maxSizeBuckets+1) + "}]}]"},
		{"notes", `"results":[{"workload":"commit"}],"notes":` + swarm(`""`, 3_000_000)},
	} {
		text := `{"schema":1,` + c.members + "}"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(strings.NewReader(text))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), `entries in "`+c.list) {
			t.Errorf("%s: got %v, want the limit", c.list, err)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 256<<20 {
			t.Errorf("%s: allocated %d bytes for a file of %d", c.list, used, len(text))
		}
	}
}

func TestLimitsOnEntriesAdmitAnyFileThatFits(t *testing.T) {
	for limit, shortest := range map[int]any{maxResults: Result{}, maxRuns: Figures{}, maxSizeBuckets: SizeBucket{}} {
		text, err := json.Marshal(shortest)
		if fit := maxFileBytes / len(text); err != nil || fit > limit {
			t.Errorf("%d of %T fit, and the limit is %d (%v)", fit, shortest, limit, err)
		}
	}
}

func TestFileAtTheLimitOpensWhole(t *testing.T) {
	testenv.Slow(t)
	runs := strings.Repeat("{},", maxRuns-1) + "{}"
	f, err := Read(strings.NewReader(`{"schema":1,"later":{"runs":[{}]},"results":[{"workload":"commit","notes":[1],"runs":[` + runs + "]}]}"))
	if err != nil || len(f.Results[0].Runs) != maxRuns {
		t.Errorf("not all runs were read; error %v", err)
	}
}

func FuzzWhatIsReadCanBeWritten(f *testing.F) {
	f.Add(`{"schema":1,"results":[{"workload":"replay","variant":"none","ops_per_sec":2,"runs":[{"ops_per_sec":2}]},
		{"workload":"replay","variant":"scan","blocked_fraction":1,"group_sizes":[{"min":1,"max":2,"groups":3}]}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		file, err := Read(strings.NewReader(content))
		if err != nil {
			return
		}
		for _, format := range []Format{Table, JSON, Benchstat} {
			if err := file.Write(io.Discard, format); err != nil {
				t.Errorf("%s: %v", format, err)
			}
		}
	})
}
