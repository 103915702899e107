package report

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg/draw"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A gallery is charts that belong together.
type gallery struct {
	title  string
	charts []chart
	// folded says that they start hidden.
	folded bool
}

// mostFolded bounds the page of a vast sweep. The tables have every figure.
const mostFolded = 48

// galleries chooses the charts of a sheet, throughput first. A sweep becomes
// lines and anything else bars; a figure that is zero throughout is left out.
func galleries(s result.Sheet) []gallery {
	rate := throughput(s)
	metrics, along := []metric{tailLatency, leaderCost, cpuCost, grouped}, axes
	switch {
	case s.Workload == result.Replay:
		metrics = nil
	case s.ByVariant():
		// Variants differ by a few percent, which lines over clients would hide.
		metrics, along = []metric{senderLocks, blocked}, []*axis{cpuAxis}
	}

	// Each axis gets every metric for its first sweep. Later sweeps get only a throughput
	// chart, and only if they have a case that no earlier chart has.
	var all []gallery
	var later []sweep
	drawn := map[result.Case]bool{}
	isNew := func(results []result.Result) (fresh bool) {
		for _, r := range results {
			fresh, drawn[r.Case] = fresh || !drawn[r.Case], true
		}
		return fresh
	}
	for _, a := range along {
		sweeps := a.sweeps(s)
		if len(sweeps) == 0 {
			continue
		}
		first := sweeps[0]
		isNew(first.results)
		g := gallery{title: "By " + a.label, charts: []chart{first.chart(s, rate)}}
		for _, m := range metrics {
			if m.shows(first.results) {
				g.charts = append(g.charts, first.chart(s, m))
			}
		}
		all, later = append(all, g), append(later, sweeps[1:]...)
	}
	rest := gallery{title: "Throughput of the other cases"}
	for _, w := range later {
		if isNew(w.results) && len(rest.charts) < mostFolded {
			rest.charts = append(rest.charts, w.chart(s, rate))
		}
	}
	blocks := result.Partition(s.Results, s.Block)
	if len(all) == 0 {
		all = append(all, gallery{charts: barCharts(s, blocks, rate, metrics)})
	} else {
		for _, block := range blocks {
			if isNew(block) && len(rest.charts) < mostFolded {
				rest.charts = append(rest.charts, bars(s, block, rate))
			}
		}
	}
	rest.folded = len(rest.charts) > 4
	all = append(all, rest, gallery{title: "Percentiles", charts: percentileCharts(s, blocks[len(blocks)-1])})
	return slices.DeleteFunc(all, func(g gallery) bool { return len(g.charts) == 0 })
}

func barCharts(s result.Sheet, blocks [][]result.Result, rate metric, metrics []metric) (all []chart) {
	for i, m := range append([]metric{rate}, metrics...) {
		for _, block := range blocks {
			if i == 0 || m.shows(block) {
				all = append(all, bars(s, block, m))
			}
		}
	}
	return all
}

func bars(s result.Sheet, block []result.Result, m metric) BarChart {
	c, looks := BarChart{Title: m.title, Subtitle: s.Block(block[0]), Format: m.format}, looksOf(s)
	for _, r := range block {
		if p, ok := m.at(0, r); ok {
			c.Bars = append(c.Bars, Bar{Label: s.Label(r), Value: p.y, Low: p.low, High: p.high, fill: looks[s.Label(r)].color})
		}
	}
	return c
}

func percentileCharts(s result.Sheet, block []result.Result) (all []chart) {
	for _, c := range []lineChart{
		percentiles(s, block, "Latency percentiles", func(f result.Figures) result.Latency { return f.Latency }),
		percentiles(s, block, "Wake latency percentiles", func(f result.Figures) result.Latency { return f.WakeLatency }),
	} {
		if len(c.series) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func percentiles(s result.Sheet, block []result.Result, title string, get func(result.Figures) result.Latency) lineChart {
	c, looks := lineChart{title: title, subtitle: s.Block(block[0]), format: result.FormatMicros}, looksOf(s)
	for i, label := range []string{"p50", "p99", "p99.9", "max"} {
		c.xTicks = append(c.xTicks, plot.Tick{Value: float64(i), Label: label})
	}
	for _, r := range block {
		line := series{label: s.Label(r), look: looks[s.Label(r)]}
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

// A look tells a line from the others. Its shape does so where colour cannot.
type look struct {
	color color.Color
	shape draw.GlyphDrawer
}

// looksOf gives each label one look in all of a sheet's charts. Baselines are grey, and
// the usual modes look the same on every sheet. Among several routes, the route decides
// the colour and the mode the shape.
func looksOf(s result.Sheet) map[string]look {
	order := []string{result.Doorbell, result.DoorbellFutex, result.Batched, result.Auto, result.AutoFutex}
	if s.ByVariant() {
		order = []string{"all"}
	}
	looks := map[string]look{}
	for _, r := range s.Results {
		name := r.Mode
		if s.ByVariant() {
			name = r.Variant
		}
		if !slices.Contains(order, name) && !result.IsBaseline(name) {
			order = append(order, name)
		}
		rank := slices.Index(order, name)
		l := look{mutedFill, shapes[(rank+1)%len(shapes)]}
		if s.ByVia() {
			rank = slices.Index([]string{result.ViaCall, result.ViaAsync, result.ViaGroup}, r.Via)
		}
		if rank >= 0 {
			l.color = palette[rank%len(palette)]
		}
		looks[s.Label(r)] = l
	}
	return looks
}
