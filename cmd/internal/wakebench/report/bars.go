package report

import (
	"errors"
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A BarChart compares labelled values as horizontal bars that start at zero.
type BarChart struct {
	Title, Subtitle string
	// Format writes a bar's value. The default is [result.FormatNumber].
	Format func(float64) string
	// Bars are drawn from the top down.
	Bars []Bar
}

// A Bar is one value of a BarChart.
type Bar struct {
	Label string
	Value float64
	// Low and High, if they differ, are drawn as the value's range.
	Low, High float64

	fill color.Color // grey if nil
}

func (c BarChart) svg() ([]byte, error) {
	if len(c.Bars) == 0 {
		return nil, errors.New("a bar chart needs at least one bar")
	}
	format := c.Format
	if format == nil {
		format = result.FormatNumber
	}
	const (
		pitch     vg.Length = 22
		thickness vg.Length = 14
		gap       vg.Length = 6
	)
	style := textStyle(textSize)
	var labelWidth, valueWidth vg.Length
	longest := math.SmallestNonzeroFloat64
	for _, b := range c.Bars {
		for _, v := range []float64{b.Value, b.Low, b.High} {
			if v < 0 || math.IsNaN(v) || math.IsInf(v, 0) {
				return nil, fmt.Errorf("bar %q: cannot draw the value %g", b.Label, v)
			}
			longest = max(longest, v)
		}
		labelWidth = max(labelWidth, style.Width(shorten(b.Label)))
		valueWidth = max(valueWidth, style.Width(shorten(format(b.Value))))
	}
	return render(c.Title, c.Subtitle, pitch*vg.Length(len(c.Bars)), func(area draw.Canvas) {
		zero := area.Min.X + labelWidth + gap
		x := func(v float64) vg.Length { return zero + vg.Length(v/longest)*(area.Max.X-valueWidth-gap-zero) }
		rule := draw.LineStyle{Color: ink, Width: 0.75}
		for i, b := range c.Bars {
			y := area.Max.Y - pitch*(vg.Length(i)+0.5)
			top, bottom, end := y+thickness/2, y-thickness/2, x(b.Value)
			area.FillPolygon(b.color(), []vg.Point{{X: zero, Y: top}, {X: end, Y: top}, {X: end, Y: bottom}, {X: zero, Y: bottom}})
			if b.Low < b.High {
				whisker := draw.LineStyle{Color: whiskerInk, Width: 1}
				area.StrokeLine2(whisker, x(b.Low), y, x(b.High), y)
				area.StrokeLine2(whisker, x(b.Low), y-3, x(b.Low), y+3)
				area.StrokeLine2(whisker, x(b.High), y-3, x(b.High), y+3)
				end = max(end, x(b.High))
			}
			label, baseline := shorten(b.Label), y-textSize*0.55
			area.FillText(style, vg.Point{X: zero - gap - style.Width(label), Y: baseline}, label)
			area.FillText(style, vg.Point{X: end + gap, Y: baseline}, shorten(format(b.Value)))
		}
		area.StrokeLine2(rule, zero, area.Min.Y, zero, area.Max.Y)
	})
}

func (b Bar) color() color.Color {
	if b.fill != nil {
		return b.fill
	}
	return mutedFill
}
