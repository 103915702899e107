package report

import (
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
)

// A lineChart follows a figure along a swept setting, on a logarithmic axis
// if its values are far apart and otherwise on one that starts at zero.
type lineChart struct {
	title, subtitle string
	xLabel          string
	// xTicks place the settings, already scaled, in rising order.
	xTicks []plot.Tick
	format func(float64) string
	series []series
}

type series struct {
	label string
	look
	points []point
}

func (l look) line() draw.LineStyle { return draw.LineStyle{Color: l.color, Width: 1.75} }

func (l look) glyph() draw.GlyphStyle {
	return draw.GlyphStyle{Color: l.color, Radius: 3.5, Shape: l.shape}
}

// A point is a median with the range of its runs.
type point struct{ x, y, low, high float64 }

var shapes = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{}, draw.TriangleGlyph{}, draw.CrossGlyph{}}

const (
	// logSpan is the ratio of largest to smallest value beyond which a linear
	// axis would flatten the lower lines.
	logSpan = 20
	// logFloor is the least value on a logarithmic axis. The power of ten under
	// a much smaller one rounds to zero.
	logFloor = 1e-300
)

func (c lineChart) svg() ([]byte, error) {
	p := newPlot()
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, faintInk
	p.Add(grid)

	low, high := math.Inf(1), 0.0
	for _, s := range c.series {
		xys := make(plotter.XYs, len(s.points))
		for j, pt := range s.points {
			xys[j] = plotter.XY{X: pt.x, Y: pt.y}
			low, high = min(low, pt.low, pt.y), max(high, pt.high, pt.y)
			if pt.low < pt.high {
				p.Add(&plotter.Line{
					XYs:       plotter.XYs{{X: pt.x, Y: pt.low}, {X: pt.x, Y: pt.high}},
					LineStyle: draw.LineStyle{Color: s.color, Width: 1},
				})
			}
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return nil, err
		}
		line.LineStyle, marks.GlyphStyle = s.line(), s.glyph()
		p.Add(line, marks)
	}

	first, last := c.xTicks[0].Value, c.xTicks[len(c.xTicks)-1].Value
	p.X.Min, p.X.Max = first-(last-first)/30, last+(last-first)/30
	p.X.Label.Text, p.X.Tick.Marker = c.xLabel, spaced(c.xTicks)
	p.X.Padding, p.Y.Padding = 0, 4
	p.Y.Width, p.Y.Tick.Width = 0, 0

	title := c.title
	values := linearTicks(high)
	if low >= logFloor && high/low > logSpan {
		values, p.Y.Scale = logTicks(low, high), plot.LogScale{}
		title += " (log scale)"
	}
	var ticks plot.ConstantTicks
	for _, v := range values {
		label := c.format(v)
		if v == 0 {
			label = "0"
		}
		ticks = append(ticks, plot.Tick{Value: v, Label: label})
	}
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = values[0], values[len(values)-1], ticks

	const plotHeight = 210
	legend := newLegend(c.series)
	return render(title, c.subtitle, plotHeight+legend.height(), func(area draw.Canvas) {
		p.Draw(draw.Crop(area, 0, -margin, legend.height(), 0))
		legend.draw(area)
	})
}

// spaced drops the labels that would run into the one after, so the largest always stays.
func spaced(ticks []plot.Tick) plot.ConstantTicks {
	const mostLabels = 8
	least := (ticks[len(ticks)-1].Value - ticks[0].Value) / mostLabels
	var kept plot.ConstantTicks
	for _, t := range slices.Backward(ticks) {
		if len(kept) == 0 || kept[len(kept)-1].Value-t.Value >= least {
			kept = append(kept, t)
		}
	}
	slices.Reverse(kept)
	return kept
}

// linearTicks returns round values from zero to at least high.
func linearTicks(high float64) []float64 {
	const mostSteps = 6
	high = max(high, 1e-9)
	decade := math.Pow(10, math.Floor(math.Log10(high/mostSteps)))
	var step float64
	for _, multiple := range []float64{1, 2, 5, 10} {
		if step = multiple * decade; step*mostSteps >= high {
			break
		}
	}
	ticks := []float64{0}
	for ticks[len(ticks)-1] < high {
		ticks = append(ticks, step*float64(len(ticks)))
	}
	return ticks
}

// logTicks returns round values that enclose low and high, both positive.
func logTicks(low, high float64) []float64 {
	multiples := []float64{1, 3}
	if high/low > 1e4 {
		multiples = multiples[:1]
	}
	var ticks []float64
	for exponent := math.Floor(math.Log10(low)); ; exponent++ {
		for _, multiple := range multiples {
			v := multiple * math.Pow(10, exponent)
			if v <= low {
				ticks = ticks[:0]
			}
			if ticks = append(ticks, v); v >= high {
				return ticks
			}
		}
	}
}
