package metrics

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

const deploy = "../deploy/prometheus/"

func TestPromtoolAccepts(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	for _, args := range [][]string{
		{"check", "metrics"},
		{"check", "config", "--lint-fatal", deploy + "prometheus.yml"},
		{"test", "rules", deploy + "alerts_test.yml"},
	} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = strings.NewReader(export(t, everything).text())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

// The rule tests make up their series, so they would not notice a renamed one.
func TestRulesAndDocsNameRealMetrics(t *testing.T) {
	served := export(t, everything).text()
	for _, path := range []string{deploy + "alerts.yml", "../docs/metrics.md", "../docs/troubleshooting.md"} {
		for _, name := range regexp.MustCompile(`\bwakeup_\w+`).FindAllString(read(t, path), -1) {
			if !regexp.MustCompile(`\b` + name + `\b`).MatchString(served) {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	docs := read(t, "../docs/metrics.md")
	for _, f := range everyMetric {
		if !strings.Contains(docs, "| `"+f.name+"` |") {
			t.Errorf("docs/metrics.md has no row for %s", f.name)
		}
	}
}

func TestEachAlertLinksToASectionOfItsOwnAndIsTested(t *testing.T) {
	rules := strings.Split(read(t, deploy+"alerts.yml"), "- alert: ")[1:]
	sections := regexp.MustCompile(`(?m)^### Wakeup`).FindAllString(read(t, "../docs/troubleshooting.md"), -1)
	if len(rules) == 0 || len(sections) != len(rules) {
		t.Errorf("%d rules have %d sections", len(rules), len(sections))
	}
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		for text, want := range map[string]string{
			rule:                                  "runbook_url: docs/troubleshooting.md#" + strings.ToLower(name) + "\n",
			read(t, "../docs/troubleshooting.md"): "\n### " + name + "\n",
			read(t, deploy+"alerts_test.yml"):     `alertname="` + name + `"`,
		} {
			if !strings.Contains(text, want) {
				t.Errorf("there is no %q", want)
			}
		}
		if regexp.MustCompile(`source *[=!]`).MatchString(rule) || !strings.Contains(rule, "keep_firing_for") {
			t.Errorf("%s goes by a source's name, or can flap", name)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	if _, err := os.Stat("../go.mod"); err != nil {
		testenv.Missing(t, "the source tree")
	}
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
