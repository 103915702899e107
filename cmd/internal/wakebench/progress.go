//go:build linux

package wakebench

import (
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress draws only between runs, so it takes nothing from a measurement,
// and only on a terminal. Its errors are those of writing to one, and ignored.
type progress struct{ bar *progressbar.ProgressBar }

func newProgress(w io.Writer, runs int) progress {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		w = io.Discard
	}
	return progress{progressbar.NewOptions(runs,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetWidth(12),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionClearOnFinish(),
	)}
}

func (p progress) begin(spec Spec) { p.bar.Describe(spec.String()) }
func (p progress) extend(runs int) { p.bar.Reset(); p.bar.ChangeMax(runs) }
func (p progress) end()            { _ = p.bar.Add(1) }
func (p progress) close()          { _ = p.bar.Clear() }
