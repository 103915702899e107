package report

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// An axis is a part of a case's size, which a sweep can vary.
type axis struct {
	label string
	of    func(*result.Case) *int
	// fixed words a value for a chart along another axis.
	fixed func(int) string
}

func counting(one, many string) func(int) string {
	return func(n int) string { return result.Plural(n, one, many) }
}

var (
	cpuAxis     = &axis{"CPUs", func(c *result.Case) *int { return &c.CPUs }, counting("CPU", "CPUs")}
	slotAxis    = &axis{"sender slots", func(c *result.Case) *int { return &c.MaxSenders }, counting("sender slot", "sender slots")}
	clientAxis  = &axis{"clients", func(c *result.Case) *int { return &c.Clients }, counting("client", "clients")}
	processAxis = &axis{"worker processes", func(c *result.Case) *int { return &c.Procs }, counting("worker process", "worker processes")}
	payloadAxis = &axis{"payload bytes", func(c *result.Case) *int { return &c.Payload }, counting("payload byte", "payload bytes")}
	axes        = []*axis{cpuAxis, slotAxis, clientAxis, processAxis, payloadAxis}
)

func (a *axis) value(r result.Result) int { return *a.of(&r.Case) }

// position is logarithmic, with zero one step to the left of one.
func (a *axis) position(r result.Result) float64 { return math.Log2(max(float64(a.value(r)), 0.5)) }

func (a *axis) steps(results []result.Result) int { return len(result.Partition(results, a.value)) }

// A sweep is the results of one line chart. Their sizes differ only along its axis.
type sweep struct {
	*axis
	results []result.Result
	// oneRoute says that the sheet has too many lines for one chart.
	oneRoute bool
}

// sweeps returns the sheet's sweeps along a. The longest come first, then those with
// the fewest cases cut down to a process for each client, and then the largest.
func (a *axis) sweeps(s result.Sheet) (all []sweep) {
	oneRoute := s.ByVia() && len(result.Partition(s.Results, s.Label)) > len(palette)
	for _, same := range result.Partition(s.Results, func(r result.Result) result.Case {
		rest := result.Case{CPUs: r.CPUs, MaxSenders: r.MaxSenders, Clients: r.Clients, Procs: r.Procs, Payload: r.Payload}
		*a.of(&rest) = 0
		if a == clientAxis {
			rest.Procs = 0 // split deals with them
		}
		if oneRoute {
			rest.Via = r.Via
		}
		return rest
	}) {
		for _, results := range a.split(same) {
			if a.steps(results) > 1 {
				all = append(all, sweep{a, results, oneRoute})
			}
		}
	}
	slices.SortStableFunc(all, func(v, w sweep) int {
		order := cmp.Or(cmp.Compare(a.steps(w.results), a.steps(v.results)),
			cmp.Compare(processAxis.steps(v.results), processAxis.steps(w.results)))
		for _, other := range axes {
			order = cmp.Or(order, cmp.Compare(other.value(w.last()), other.value(v.last())))
		}
		return order
	})
	return all
}

func (w sweep) last() result.Result { return w.results[len(w.results)-1] }

// split divides a sweep over clients by the number of processes that was asked for. A run has
// at most one process per client, so a count that equals its clients may be a larger one, cut down.
func (a *axis) split(results []result.Result) (parts [][]result.Result) {
	if a != clientAxis {
		return [][]result.Result{results}
	}
	var asked []int
	most := 0
	for _, r := range results {
		most = max(most, r.Procs)
		if r.Procs != r.Clients {
			asked = append(asked, r.Procs)
		}
	}
	asked = append(asked, most)
	slices.Sort(asked)
	for _, procs := range slices.Compact(asked) {
		parts = append(parts, result.Filter(results, func(r result.Result) bool { return r.Procs == procs || r.Procs == r.Clients && r.Procs < procs }))
	}
	return parts
}

// describe gives the rest of the results' size.
func (w sweep) describe() string {
	var parts []string
	for _, other := range axes {
		switch text := other.fixed(other.value(w.last())); {
		case other == w.axis:
		case other == processAxis && w.last().Procs == 0 && w.last().Clients > 0:
			parts = append(parts, "one process")
		case other.value(w.last()) == 0:
		case other.steps(w.results) > 1:
			parts = append(parts, text+" or one for each client")
		default:
			parts = append(parts, text)
		}
	}
	if w.oneRoute {
		parts = append(parts, "via "+w.last().Via)
	}
	return strings.Join(parts, ", ")
}

func (w sweep) chart(s result.Sheet, m metric) lineChart {
	c := lineChart{title: m.title, subtitle: w.describe(), xLabel: w.label, format: m.format}
	for _, same := range result.Partition(w.results, w.value) {
		c.xTicks = append(c.xTicks, plot.Tick{Value: w.position(same[0]), Label: result.FormatCount(w.value(same[0]))})
	}
	if w.oneRoute {
		s = (&result.File{Results: w.results}).Sheets()[0]
	}
	looks := looksOf(s)
	for _, same := range result.Partition(w.results, func(r result.Result) [3]string { return [...]string{r.Mode, r.Variant, r.Via} }) {
		line := series{label: s.Label(same[0]), look: looks[s.Label(same[0])]}
		if s.ByVariant() && slices.ContainsFunc(w.results, func(r result.Result) bool { return r.Mode != same[0].Mode }) {
			line.label += ", " + same[0].Mode
		}
		for _, r := range same {
			if p, ok := m.at(w.position(r), r); ok {
				line.points = append(line.points, p)
			}
		}
		if len(line.points) > 0 {
			c.series = append(c.series, line)
		}
	}
	return c
}
