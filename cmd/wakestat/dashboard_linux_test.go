package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/pipeline"
)

const deploy = "../../deploy/"

// dashboardQueries returns them as Grafana would send them with every job and source selected.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(deploy + "grafana/wakeup.json")
	if err != nil {
		testenv.Missing(t, "the source tree")
	}
	check(json.Unmarshal([]byte(strings.NewReplacer("$job", ".+", "$source", ".+", "$__rate_interval", "1m").Replace(string(text))), &dashboard))
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, `count by ($2) ($1)`))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

// startPrometheus runs it with the shipped config and rules, and returns its address.
func startPrometheus(t *testing.T, target string) (addr string) {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(deploy+"prometheus")))
	config := filepath.Join(dir, "prometheus.yml")
	check(os.WriteFile(config, []byte(strings.ReplaceAll(string(must(os.ReadFile(config))), "127.0.0.1:9464", target)), 0o600))
	var log child.Output
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "prometheus"),
		"--config.file="+config, "--storage.tsdb.path="+dir+"/data", "--web.listen-address=127.0.0.1:0")
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	listening := regexp.MustCompile(`(?s)Listening on".*? address=(\S+).*ready to receive web requests`)
	for deadline := time.Now().Add(child.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if match := listening.FindStringSubmatch(log.String()); match != nil {
			return match[1]
		}
	}
	t.Fatalf("Prometheus did not start:\n%s", &log)
	return ""
}

// hasData reports whether a query gives any series.
func hasData(t *testing.T, addr, query string) bool {
	response, err := http.PostForm("http://"+addr+"/api/v1/query", url.Values{"query": {query}})
	check(err)
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", query, err, answer.Error)
	}
	return len(answer.Data.Result) != 0
}

func TestEveryQueryOfTheDashboardHasDataInARealPrometheus(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	queries := dashboardQueries(t)
	s, _ := joinService(t, segmentPath(t))
	collector := must(metrics.New(metrics.Config{Sources: s.sources()}))
	defer collector.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	exporter := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer exporter.Close()
	addr, client := startPrometheus(t, exporter.Listener.Addr().String()), must(s.requests.Connect(pipeline.ClientConfig{}))
	if len(queries) < 30 || hasData(t, addr, "wakeup_no_such_metric") {
		t.Fatal("the test cannot fail, with these queries:", queries)
	}
	for deadline := time.Now().Add(child.Patience); len(queries) != 0; {
		if time.Now().After(deadline) {
			t.Fatalf("no data for:\n%s", strings.Join(queries, "\n"))
		}
		for range 20 {
			s.work(t.Context(), client)
		}
		// The comparison drops a series that is NaN.
		queries = slices.DeleteFunc(queries, func(query string) bool { return hasData(t, addr, "("+query+") >= 0") })
	}
}
