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
	for _, path := range []string{deploy + "alerts.yml", "../docs/metrics.md"} {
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

func read(t *testing.T, path string) string {
	t.Helper()
	if _, err := os.Stat("../go.mod"); err != nil {
		testenv.Missing(t, "the source tree")
	}
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
