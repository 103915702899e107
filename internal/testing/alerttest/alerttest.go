// Package alerttest tells which of the shipped alerts a real service raises. It scrapes that service's
// exporter once for each step of a test, and has promtool run the rules as if each step had
// taken a scrape interval. So minutes pass quickly, and no result depends on the machine's speed.
package alerttest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// Interval is that of deploy/prometheus/prometheus.yml.
const Interval = 15 * time.Second

// A Recording is the scrapes of one target.
type Recording struct {
	// URL is what to scrape. A test changes it when it restarts the exporter.
	URL string

	t               *testing.T
	promtool, rules string
	began           []time.Time
	scrapes         []map[string]float64
}

// New returns an empty Recording. root is the path of the repository.
func New(t *testing.T, root, url string) *Recording {
	rules, err := filepath.Abs(filepath.Join(root, "deploy/prometheus/alerts.yml"))
	if err == nil {
		_, err = os.Stat(rules)
	}
	if err != nil {
		testenv.Missing(t, "the source tree")
	}
	return &Recording{URL: url, t: t, promtool: testenv.Program(t, "promtool"), rules: rules}
}

// For runs step, unless it is nil, and then scrapes, until that much time has passed in the recording.
func (r *Recording) For(d time.Duration, step func()) {
	for range d / Interval {
		if step != nil {
			step()
		}
		began := time.Now()
		scrape := r.Peek()
		for series, value := range scrape {
			if strings.Contains(series, "_age_seconds{") {
				scrape[series] = r.ageInSteps(value)
			}
		}
		r.began, r.scrapes = append(r.began, began), append(r.scrapes, scrape)
	}
}

// ageInSteps gives an age an interval for each earlier scrape that it certainly covers.
func (r *Recording) ageInSteps(seconds float64) float64 {
	since := time.Now().Add(time.Millisecond - time.Duration(seconds*float64(time.Second)))
	first, _ := slices.BinarySearchFunc(r.began, since, time.Time.Compare)
	return float64(len(r.began)-first) * Interval.Seconds()
}

const up = `up{job="wakeup"}`

// Peek returns the value of each series now, and records nothing.
func (r *Recording) Peek() map[string]float64 {
	values := map[string]float64{up: 0}
	response, err := http.Get(r.URL)
	if err != nil {
		return values
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return values
	}
	values[up] = 1
	for line := range strings.Lines(string(page)) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), "} "); strings.HasPrefix(series, "wakeup_") && !strings.Contains(series, "_bucket{") {
			if values[series+"}"], err = strconv.ParseFloat(value, 64); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	return values
}

// These are as much of promtool's format as is needed. JSON is YAML.
type (
	suite struct {
		Rules    []string   `json:"rule_files"`
		Interval string     `json:"evaluation_interval"`
		Tests    []scenario `json:"tests"`
	}
	scenario struct {
		Interval string  `json:"interval"`
		Input    []input `json:"input_series"`
		Checks   []check `json:"promql_expr_test"`
	}
	input struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	check struct {
		Expr string   `json:"expr"`
		At   string   `json:"eval_time"`
		Want []sample `json:"exp_samples"`
	}
	sample struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
)

// Raised fails the test unless these alerts have each begun once and are still firing, and no other has fired.
// It leaves out WakeupFellBackFromRing, which depends on the kernel.
func (r *Recording) Raised(alerts ...string) {
	r.t.Helper()
	const firing = `ALERTS{alertstate="firing",alertname!="WakeupFellBackFromRing"}`
	var want []sample
	for _, alert := range alerts {
		want = append(want, sample{fmt.Sprintf("{alertname=%q}", alert), 1})
	}
	end := time.Duration(len(r.scrapes)-1) * Interval
	beginnings := fmt.Sprintf("max by (alertname) (count_over_time((%s unless %[1]s offset %v)[%v:%[2]v]))", firing, Interval, end+Interval)
	text, err := json.Marshal(suite{[]string{r.rules}, Interval.String(), []scenario{{
		Interval.String(), r.inputs(), []check{{beginnings, end.String(), want}, {"max by (alertname) (" + firing + ")", end.String(), want}},
	}}})
	path := filepath.Join(r.t.TempDir(), "recording.yml")
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	if out, err := exec.CommandContext(r.t.Context(), r.promtool, "test", "rules", path).CombinedOutput(); err != nil {
		r.t.Errorf("promtool: %v\n%s", err, out)
	}
}

func (r *Recording) inputs() (inputs []input) {
	seen := map[string]bool{}
	for _, scrape := range r.scrapes {
		for series := range scrape {
			if !seen[series] {
				seen[series], inputs = true, append(inputs, input{series, r.valuesOf(series)})
			}
		}
	}
	return inputs
}

func (r *Recording) valuesOf(series string) string {
	var values []string
	for _, scrape := range r.scrapes {
		text := "stale"
		if value, ok := scrape[series]; ok {
			text = strconv.FormatFloat(value, 'f', -1, 64)
		}
		values = append(values, text)
	}
	return strings.Join(values, " ")
}
