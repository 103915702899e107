package report

import (
	"bytes"
	"fmt"
	"html"
	"image/color"
	"io"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A chart has no background, and only colours of middling lightness, so that
// one file serves a white page and a near-black one.
var (
	ink       = color.NRGBA{0x72, 0x7b, 0x86, 0xff}
	faintInk  = color.NRGBA{0x72, 0x7b, 0x86, 0x70}
	mutedFill = color.NRGBA{0x8c, 0x95, 0x9f, 0xff}
	// whiskerInk must also show against a bar. The page restyles it by value.
	whiskerInk = color.NRGBA{0x57, 0x60, 0x6a, 0xff}
	palette    = []color.Color{
		color.NRGBA{0x2f, 0x81, 0xf7, 0xff}, // blue
		color.NRGBA{0x1f, 0xa3, 0x7a, 0xff}, // green
		color.NRGBA{0xd9, 0x77, 0x06, 0xff}, // orange
		color.NRGBA{0xa3, 0x71, 0xf7, 0xff}, // violet
		color.NRGBA{0xe5, 0x53, 0x6b, 0xff}, // red
		color.NRGBA{0x1a, 0x9f, 0xb8, 0xff}, // cyan
		color.NRGBA{0xa8, 0x92, 0x1a, 0xff}, // olive
		color.NRGBA{0xd6, 0x5d, 0xb1, 0xff}, // pink
	}
)

const (
	chartWidth  vg.Length = 400
	margin      vg.Length = 6
	titleSize   vg.Length = 15
	textSize    vg.Length = 11.5
	lineSpacing vg.Length = 15
	// maxLabel bounds a label's characters, so that it leaves room for the data.
	maxLabel = 32
)

// A chart can draw itself as SVG.
type chart interface {
	svg() ([]byte, error)
}

func writeChart(w io.Writer, c chart) error {
	svg, err := c.svg()
	if err != nil {
		return err
	}
	_, err = w.Write(svg)
	return err
}

func textStyle(size vg.Length) text.Style {
	return text.Style{
		Color:   ink,
		Font:    font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		Handler: plot.DefaultTextHandler,
	}
}

func newPlot() *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Color, axis.Tick.Color = ink, ink
		axis.Label.TextStyle.Color, axis.Label.TextStyle.Font = ink, textStyle(textSize).Font
		axis.Tick.Label.Color, axis.Tick.Label.Font = ink, textStyle(textSize).Font
	}
	return p
}

// render returns an svg element with the title and subtitle above an area of
// the given height, which body fills.
func render(title, subtitle string, height vg.Length, body func(draw.Canvas)) ([]byte, error) {
	title, subtitle = result.Printable(title), result.Printable(subtitle)
	heading, small := textStyle(titleSize), textStyle(textSize)
	lines := wrap(subtitle, small, chartWidth-2*margin)
	header := titleSize + vg.Length(len(lines))*lineSpacing + 12
	height += header + 2*margin

	canvas := &measuringCanvas{Canvas: vgsvg.New(chartWidth, height)}
	area := draw.Crop(draw.New(canvas), margin, -margin, margin, -margin)
	at := vg.Point{X: area.Min.X, Y: area.Max.Y - titleSize}
	area.FillText(heading, at, title)
	for _, line := range lines {
		at.Y -= lineSpacing
		area.FillText(small, at, line)
	}
	body(draw.Crop(area, 0, 0, 0, -header))

	var raw bytes.Buffer
	if _, err := canvas.WriteTo(&raw); err != nil {
		return nil, err
	}
	// The canvas's own opening has an XML declaration, which HTML forbids,
	// and no name for screen readers.
	_, drawing, _ := strings.Cut(raw.String(), "<g ")
	drawing = canvas.fitText(drawing)
	return fmt.Appendf(nil,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]gpt" height="%[2]gpt" viewBox="0 0 %[1]g %[2]g" role="img" aria-label="%[3]s">`+"\n<g %[4]s",
		chartWidth, height, html.EscapeString(title), drawing), nil
}

// A measuringCanvas remembers the width that the layout gave each text.
type measuringCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

func (c *measuringCanvas) FillString(face font.Face, at vg.Point, s string) {
	c.widths = append(c.widths, face.Width(s))
	c.Canvas.FillString(face, at, s)
}

// fitText holds each text in the canvas's drawing to its measured width, so
// that a reader with a wider font sees no overlap. Labels cannot match the
// markup looked for here, since their brackets and quotes are escaped.
func (c *measuringCanvas) fitText(drawing string) string {
	pieces := strings.SplitAfter(drawing, "<text ")
	for i, width := range c.widths {
		pieces[i] += fmt.Sprintf(`textLength="%.1f" lengthAdjust="spacingAndGlyphs" `, width)
	}
	return strings.ReplaceAll(strings.Join(pieces, ""), `style="font-family:Liberation Sans;`,
		`style="font-family:Liberation Sans,Arial,Helvetica,sans-serif;`)
}

// wrap breaks s at spaces into lines no wider than width.
func wrap(s string, style text.Style, width vg.Length) []string {
	var lines []string
	for word := range strings.FieldsSeq(s) {
		if last := len(lines) - 1; last >= 0 && style.Width(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// shorten makes a label fit beside the data.
func shorten(label string) string {
	runes := []rune(result.Printable(label))
	if len(runes) > maxLabel {
		runes = append(runes[:maxLabel-1], '…')
	}
	return string(runes)
}
