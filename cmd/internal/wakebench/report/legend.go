package report

import (
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	legendPitch vg.Length = 17
	// legendSample is the length of the line beside each label.
	legendSample vg.Length = 20
)

// A legend lies in columns under its chart, so that a narrow screen shrinks the chart less.
type legend struct {
	series  []series
	columns int
	width   vg.Length // of a column
}

func newLegend(all []series) legend {
	l := legend{series: all, width: legendSample}
	for _, s := range all {
		l.width = max(l.width, legendSample+textStyle(textSize).Width(shorten(s.label))+16)
	}
	l.columns = max(int((chartWidth-2*margin)/l.width), 1)
	return l
}

func (l legend) height() vg.Length {
	rows := (len(l.series) + l.columns - 1) / l.columns
	return legendPitch*vg.Length(rows) + margin
}

func (l legend) draw(area draw.Canvas) {
	for i, s := range l.series {
		x := area.Min.X + l.width*vg.Length(i%l.columns)
		y := area.Min.Y + l.height() - margin - legendPitch*(vg.Length(i/l.columns)+0.5)
		area.StrokeLine2(s.line(), x, y, x+legendSample, y)
		area.DrawGlyphNoClip(s.glyph(), vg.Point{X: x + legendSample/2, Y: y})
		area.FillText(textStyle(textSize), vg.Point{X: x + legendSample + 4, Y: y - textSize*0.55}, shorten(s.label))
	}
}
