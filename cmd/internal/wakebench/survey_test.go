//go:build linux

package wakebench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// crowd is a workload with clients, which is only planned.
type crowd struct{ solo }

func (crowd) Traits() Traits { return Traits{Name: "crowd"} }

func surveyed(t *testing.T, cpus int, limits Limits) (sizes string, p *Plan) {
	t.Helper()
	p, err := Survey{Runs: 6, Settings: Settings{Duration: time.Second, Watchdog: time.Second}}.planFor(crowd{}, cpus, limits)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, s := range p.specs {
		all = append(all, fmt.Sprintf("%d/%d/%d", s.CPUs, s.Clients, s.Procs))
	}
	return strings.Join(slices.Compact(all), " "), p
}

func TestSurveyGrowsWithTheMachine(t *testing.T) {
	const want = "1/6144/96 2/6144/96 4/6144/96 8/6144/96 16/6144/96 32/6144/96 64/6144/96 96/6144/96 " +
		"96/1/1 96/8/8 96/64/64 96/512/96 96/4096/96 96/24576/96 96/6144/1 96/6144/8 96/6144/64 96/6144/384 96/384/384"
	got, p := surveyed(t, 96, unlimited())
	if got != want {
		t.Errorf("got:  %s\nwant: %s", got, want)
	}
	if windows := 6 * time.Duration(len(p.specs)) * time.Second; estimate(p.specs, p.runs) <= windows {
		t.Errorf("the estimate is less than the %v that is measured:\n%s", windows, p.Describe())
	}
}

func TestSurveyShrinksToItsLimitsAndSaysSo(t *testing.T) {
	limits := unlimited()
	limits.Threads = Limit{3000, "few threads"}
	const want = "1/1024/8 2/1024/8 2/1/1 2/8/8 2/64/8 2/512/8 2/1024/1 2/64/64"
	got, p := surveyed(t, 2, limits)
	if got != want || !slices.Contains(p.notes, "The case of 4,096 clients in 8 processes is left out, for want of room under a survey's half of few threads.") {
		t.Errorf("got:  %s\nwant: %s\nnotes: %q", got, want, p.notes)
	}
}
