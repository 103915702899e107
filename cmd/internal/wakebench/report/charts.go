package report

import (
	"cmp"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A metric is a figure that can be charted.
type metric struct {
	title  string
	format func(float64) string
	get    func(result.Figures) float64
}

func throughput(s result.Sheet) metric {
	title := strings.ToUpper(s.Op()[:1]) + s.Op()[1:] + "s per second"
	return metric{title, result.FormatNumber, func(f result.Figures) float64 { return f.OpsPerSec }}
}

var (
	tailLatency = metric{"Latency, 99th percentile", result.FormatMicros,
		func(f result.Figures) float64 { return f.Latency.P99 }}
	leaderCost = metric{"Leader's time per waiter", result.FormatMicros,
		func(f result.Figures) float64 { return f.LeaderNSPerWaiter / 1000 }}
	cpuCost = metric{"CPU time per commit", result.FormatMicros,
		func(f result.Figures) float64 { return f.CPUUSPerOp }}
	grouped = metric{"Commits that went through a group", result.FormatPercent,
		func(f result.Figures) float64 { return cmp.Or(f.GroupFigures, &result.GroupFigures{}).GroupedFraction }}
	senderLocks = metric{"Senders' lock acquisitions per commit", result.FormatNumber,
		func(f result.Figures) float64 {
			return cmp.Or(f.SyncRepFigures, &result.SyncRepFigures{}).SenderLocksPerOp
		}}
	blocked = metric{"Lock acquisitions that blocked", result.FormatPercent,
		func(f result.Figures) float64 {
			return cmp.Or(f.SyncRepFigures, &result.SyncRepFigures{}).BlockedFraction
		}}
)

// at returns r's median of m, with the range of its runs.
func (m metric) at(x float64, r result.Result) point {
	samples := r.Samples(m.get)
	return point{x, m.get(r.Figures), slices.Min(samples), slices.Max(samples)}
}

// charts chooses the charts of a sheet, throughput first. A sweep becomes
// lines and anything else bars; a figure that is zero throughout is left out.
func charts(s result.Sheet) []chart {
	metrics := []metric{throughput(s), tailLatency, leaderCost, cpuCost, grouped}
	blocks := result.Partition(s.Results, s.Block)
	sweep, swept := sweepOf(s)
	switch {
	case s.Workload == result.Replay:
		metrics = metrics[:1]
	case s.ByVariant():
		// Variants differ by a few percent, which lines would hide.
		metrics, swept = []metric{throughput(s), senderLocks, blocked}, false
	}

	var all []chart
	for i, m := range metrics {
		if i > 0 && !slices.ContainsFunc(s.Results, func(r result.Result) bool { return m.get(r.Figures) > 0 }) {
			continue
		}
		if swept {
			all = append(all, sweep.chart(s, m))
			continue
		}
		for _, block := range blocks {
			all = append(all, bars(s, block, m))
		}
	}
	largest := blocks[len(blocks)-1]
	for _, c := range []lineChart{
		percentiles(s, largest, "Latency percentiles", func(f result.Figures) result.Latency { return f.Latency }),
		percentiles(s, largest, "Wake latency percentiles", func(f result.Figures) result.Latency { return f.WakeLatency }),
	} {
		if len(c.series) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func bars(s result.Sheet, block []result.Result, m metric) BarChart {
	c := BarChart{Title: m.title, Subtitle: s.Block(block[0]), Format: m.format}
	for _, r := range block {
		p := m.at(0, r)
		c.Bars = append(c.Bars, Bar{Label: s.Label(r), Value: p.y, Low: p.low, High: p.high, fill: colorOf(s, r)})
	}
	return c
}

func percentiles(s result.Sheet, block []result.Result, title string, get func(result.Figures) result.Latency) lineChart {
	c := lineChart{title: title, subtitle: s.Block(block[0]), format: result.FormatMicros}
	for i, label := range []string{"p50", "p99", "p99.9", "max"} {
		c.xTicks = append(c.xTicks, plot.Tick{Value: float64(i), Label: label})
	}
	for _, r := range block {
		line := series{label: s.Label(r), color: colorOf(s, r)}
		l := get(r.Figures)
		for i, us := range []float64{l.P50, l.P99, l.P999, l.Max} {
			if us > 0 {
				line.points = append(line.points, point{float64(i), us, us, us})
			}
		}
		if len(line.points) > 0 {
			c.series = append(c.series, line)
		}
	}
	return c
}

// colorOf gives r's label one colour in all of a sheet's charts. Baselines
// are grey, and the usual modes look the same on every sheet. Among several
// routes there are too many labels, so each route has a colour.
func colorOf(s result.Sheet, r result.Result) color.Color {
	if s.ByVia() {
		if i := slices.Index([]string{result.ViaCall, result.ViaAsync, result.ViaGroup}, r.Via); i >= 0 {
			return palette[i]
		}
		return mutedFill
	}
	label := s.Label(r)
	if result.IsBaseline(label) {
		return mutedFill
	}
	order := []string{"doorbell", "doorbell-futex", "batched"}
	if s.ByVariant() {
		order = []string{"all"}
	}
	for _, other := range s.Results {
		if l := s.Label(other); !slices.Contains(order, l) && !result.IsBaseline(l) {
			order = append(order, l)
		}
	}
	return palette[slices.Index(order, label)%len(palette)]
}

// A sweep is the setting that a sheet's line charts follow.
type sweep struct {
	label string
	get   func(result.Result) int
}

const payloadAxis = "payload, bytes"

func payloadOf(r result.Result) int { return r.Payload }

// sweepOf returns the first setting that takes several values in s.
func sweepOf(s result.Sheet) (sweep, bool) {
	for _, w := range []sweep{
		{"sender slots", func(r result.Result) int { return r.MaxSenders }},
		{"clients", func(r result.Result) int { return r.Clients }},
		{"worker processes", func(r result.Result) int { return r.Procs }},
		{payloadAxis, payloadOf},
	} {
		if len(result.Partition(s.Results, w.get)) > 1 {
			return w, true
		}
	}
	return sweep{}, false
}

// position is logarithmic, with zero one step to the left of one.
func (w sweep) position(r result.Result) float64 { return math.Log2(max(float64(w.get(r)), 0.5)) }

func (w sweep) chart(s result.Sheet, m metric) lineChart {
	c := lineChart{title: m.title, xLabel: w.label, format: m.format}
	for _, same := range result.Partition(s.Results, w.get) {
		c.xTicks = append(c.xTicks, plot.Tick{Value: w.position(same[0]), Label: result.FormatCount(w.get(same[0]))})
	}
	asked := []int{anyProcs}
	if w.label == "clients" {
		asked = askedProcs(s.Results)
	}
	byPayload := w.label != payloadAxis && len(result.Partition(s.Results, payloadOf)) > 1
	lineOf := func(r result.Result) result.Case {
		line := result.Case{Mode: r.Mode, Variant: r.Variant, Via: r.Via}
		if byPayload {
			line.Payload = r.Payload
		}
		return line
	}
	for _, same := range result.Partition(s.Results, lineOf) {
		for i, procs := range asked {
			line := series{label: s.Label(same[0]), color: colorOf(s, same[0])}
			if s.ByVariant() && slices.ContainsFunc(s.Results, func(r result.Result) bool { return r.Mode != same[0].Mode }) {
				line.label += ", " + same[0].Mode
			}
			if byPayload {
				line.label += ", " + result.FormatCount(same[0].Payload) + " B"
			}
			if len(asked) > 1 {
				line.label += ", procs " + result.FormatCount(procs)
			}
			if fromLast := len(asked) - 1 - i; fromLast > 0 {
				line.dashes = []vg.Length{6 / vg.Length(fromLast), 3}
			}
			for _, r := range same {
				if procs == anyProcs || r.Procs == min(procs, r.Clients) {
					line.points = append(line.points, m.at(w.position(r), r))
				}
			}
			if len(line.points) > 0 {
				c.series = append(c.series, line)
			}
		}
	}
	return c
}

const anyProcs = -1

// askedProcs recovers the numbers of processes that a sweep over clients
// asked for. A run has at most one process per client, so a count that equals
// its clients may be a larger one, cut down.
func askedProcs(results []result.Result) []int {
	var asked []int
	most := 0
	for _, r := range results {
		if r.Procs > r.Clients {
			return []int{anyProcs}
		}
		if r.Procs < r.Clients {
			asked = append(asked, r.Procs)
		}
		most = max(most, r.Procs)
	}
	asked = append(asked, most)
	slices.Sort(asked)
	return slices.Compact(asked)
}
