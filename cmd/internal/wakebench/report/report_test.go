package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const fixturePath = "../result/testdata/schema1.json"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func page(t *testing.T, inputs ...Input) string {
	t.Helper()
	var b strings.Builder
	check(t, WriteHTML(&b, inputs...))
	return b.String()
}

// texts returns the labels of an SVG image, which must be well formed and
// have only finite coordinates.
func texts(t *testing.T, svg string) []string {
	t.Helper()
	if strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") {
		t.Errorf("a number is not finite in\n%s", svg)
	}
	var all []string
	for dec := xml.NewDecoder(strings.NewReader(svg)); ; {
		token, err := dec.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		if text, ok := token.(xml.CharData); ok && len(bytes.TrimSpace(text)) > 0 {
			all = append(all, string(text))
		}
	}
}

// chartTexts returns the labels of each chart on a page, joined by "|".
func chartTexts(t *testing.T, page string) []string {
	t.Helper()
	var all []string
	for _, svg := range regexp.MustCompile(`(?s)<svg .*?</svg>`).FindAllString(page, -1) {
		all = append(all, strings.Join(texts(t, svg), "|"))
	}
	return all
}

// commits returns a sweep in which every run has a throughput of ops.
func commits(mode string, ops float64, procs int, clients ...int) Input {
	f := result.NewFile("test")
	for _, n := range clients {
		f.Add(result.Case{Workload: result.Commit, Mode: mode, Clients: n, Procs: min(procs, n)}, result.Figures{OpsPerSec: ops})
	}
	return Input{mode + ".json", f}
}

func TestPageChartsEveryWorkload(t *testing.T) {
	inputs, err := Load(fixturePath)
	check(t, err)
	html := page(t, inputs...)
	charts := chartTexts(t, html)
	for _, pattern := range []string{
		`^Commits per second.*\|clients\|.*per-waiter\|batched\|doorbell-futex\|doorbell$`,
		`^Latency percentiles.*p50\|p99\|p99.9\|max`,
		`^Leader's time per waiter`,
		`^Commits that went through a group`,
		`^Senders' lock acquisitions per commit.*\|base\|.*\|all\|`,
		`^Records per second.*\|sender slots\|.*none\|scan\|registry$`,
	} {
		if !slices.ContainsFunc(charts, regexp.MustCompile(pattern).MatchString) {
			t.Errorf("no chart matches %s among\n%s", pattern, strings.Join(charts, "\n"))
		}
	}
	for _, want := range []string{"schema1.json", inputs[0].File.Env.Go, "flush 110us", "vs per-waiter"} {
		if !strings.Contains(html, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if outside := regexp.MustCompile(`<script|<link|src=|url\(|@import|href="[^#]`).FindString(html); outside != "" {
		t.Errorf("the page is not self-contained: %s", outside)
	}
}

func TestEachRouteHasItsOwnLineAndEachPayloadItsOwnChart(t *testing.T) {
	for _, c := range []struct {
		clients, payloads []int
		want              string
	}{
		{[]int{8}, []int{0}, `\|doorbell, call\|.*\|doorbell, async\|`},
		{[]int{8}, []int{0, 64}, `\|payload bytes\|.*\|doorbell, call\|doorbell, async$`},
		{[]int{8, 16}, []int{0, 64}, `^Commits per second\|one process, 64 payload bytes\|.*clients\|.*\|doorbell, call\|doorbell, async$`},
	} {
		f := result.NewFile("test")
		for _, clients := range c.clients {
			for _, payload := range c.payloads {
				for _, via := range []string{result.ViaCall, result.ViaAsync} {
					f.Add(result.Case{Workload: result.Commit, Mode: "doorbell", Via: via, Clients: clients, Payload: payload},
						result.Figures{OpsPerSec: 1})
				}
			}
		}
		if got := chartTexts(t, page(t, Input{"routes.json", f}))[0]; !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("chart: %s\nwant: %s", got, c.want)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `"></svg><b x='&amp;'>` + "\x01"
	f := &result.File{Env: result.Env{Kernel: text, CPU: text, Version: text}, Notes: []string{text}, Invocations: []result.Invocation{{Command: text}}}
	for _, clients := range []int{1, 2} {
		for _, variant := range []string{text, "other"} {
			run := result.Figures{OpsPerSec: 1, Latency: result.Latency{P50: 1}}
			f.Add(result.Case{Workload: result.Commit, Mode: variant, Clients: clients}, run)
			f.Add(result.Case{Workload: text, Mode: text, Variant: variant, Backend: text, Settings: result.Settings{WAL: text}}, run)
		}
	}
	var line, bar strings.Builder
	check(t, WriteThroughputSVG(&line, Input{text, f}))
	check(t, writeChart(&bar, BarChart{Title: text, Subtitle: text, Bars: []Bar{{Label: text, Value: 1}}}))
	for name, out := range map[string]string{"page": page(t, Input{text, f}), "lines": line.String(), "bars": bar.String()} {
		if strings.Contains(out, "<b ") || strings.Contains(out, "\x01") {
			t.Errorf("%s: the text became markup", name)
		}
		if !strings.Contains(strings.Join(chartTexts(t, out), "|"), result.Printable(text)) {
			t.Errorf("%s: no chart shows the text as it was given", name)
		}
	}
}

func TestFilesShareChartsUnlessTheyRepeatACaseOrChangeMachine(t *testing.T) {
	elsewhere := commits("elsewhere", 1, 0, 8)
	elsewhere.File.Env.CPUs++
	var got []string
	for _, p := range combine([]Input{commits("a", 1, 0, 8), commits("b", 1, 0, 8), commits("a", 2, 0, 8), elsewhere}) {
		got = append(got, strings.Join(p.names, " "))
	}
	if want := []string{"a.json b.json", "a.json", "elsewhere.json"}; !slices.Equal(got, want) {
		t.Errorf("got parts %q, want %q", got, want)
	}
}

func TestSweepWithFewerClientsThanProcessesIsOneLine(t *testing.T) {
	f := combine([]Input{commits("m", 1, 8, 1, 4, 8, 64), commits("m", 1, 0, 64, 1)})[0].file
	sweeps := clientAxis.sweeps(f.Sheets()[0])
	if len(sweeps) != 2 || len(sweeps[0].results) != 4 || len(sweeps[1].results) != 2 ||
		sweeps[0].describe() != "8 worker processes or one for each client" || sweeps[1].describe() != "one process" {
		t.Errorf("got %+v, want a sweep of 4 points for 8 processes, then one of 2", sweeps)
	}
}

func TestExtremeFiguresCanBeDrawn(t *testing.T) {
	values := []float64{0, 5e-324, 1e-9, 1, 1e18}
	for _, a := range values {
		for _, b := range values {
			for _, clients := range [][]int{{0}, {0, 1_000_000}} {
				if got := chartTexts(t, page(t, commits("a", a, 0, clients...), commits("b", b, 0, clients...))); len(got) != 1 {
					t.Errorf("%v and %v: %d charts, want 1", a, b, len(got))
				}
			}
		}
	}
}

func TestBarsAreLabelledAndProportional(t *testing.T) {
	var b strings.Builder
	check(t, writeChart(&b, BarChart{Title: "T", Bars: []Bar{{Label: "ours", Value: 4e6}, {Label: "theirs", Value: 1e6}}}))
	if got, want := texts(t, b.String()), []string{"T", "ours", "4M", "theirs", "1M"}; !slices.Equal(got, want) {
		t.Errorf("labels %q, want %q", got, want)
	}
	var lengths []float64
	for _, m := range regexp.MustCompile(`d="M([\d.]+),[\d.]+L([\d.]+),[^"]*Z"`).FindAllStringSubmatch(b.String(), -1) {
		from, _ := strconv.ParseFloat(m[1], 64)
		to, _ := strconv.ParseFloat(m[2], 64)
		lengths = append(lengths, to-from)
	}
	if len(lengths) != 2 || math.Abs(lengths[0]/lengths[1]-4) > 0.01 {
		t.Errorf("filled shapes have lengths %v, want two bars of 4 to 1 and no background", lengths)
	}
	for _, bad := range [][]Bar{nil, {{Value: -1}}, {{Value: math.NaN()}}, {{High: math.Inf(1)}}} {
		if err := writeChart(io.Discard, BarChart{Bars: bad}); err == nil {
			t.Errorf("drew %v", bad)
		}
	}
}

func TestCreateDestroysNothing(t *testing.T) {
	dir := t.TempDir()
	wantStart := func(name, want string) {
		t.Helper()
		got, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || !bytes.HasPrefix(got, []byte(want)) {
			t.Errorf("%s begins %.20q, %v; want %q", name, got, err, want)
		}
	}
	check(t, os.CopyFS(dir, os.DirFS(filepath.Dir(fixturePath))))
	input, html := filepath.Join(dir, "schema1.json"), filepath.Join(dir, "r.html")
	check(t, Create(html, HTML, input))
	check(t, Create(filepath.Join(dir, "r.svg"), SVG, input))
	if Create(input, HTML, input) == nil || Create(html, HTML, input, "missing.json") == nil || Create(html, HTML) == nil {
		t.Error("no error for overwriting an input, a missing input, or none")
	}
	wantStart("r.html", "<!DOCTYPE html>")
	wantStart("r.svg", "<svg xmlns")
	wantStart("schema1.json", "{")
}
