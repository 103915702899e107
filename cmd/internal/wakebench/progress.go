//go:build linux

package wakebench

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Rough times to start and end a run and its parts, on a machine of two processors.
const (
	timePerRun     = 50 * time.Millisecond
	timePerProcess = 8 * time.Millisecond
	timePerThread  = 120 * time.Microsecond
)

// estimate guesses how long a run takes. One that ends by count gets only its overhead.
func (s Spec) estimate() time.Duration {
	d := s.Warmup + s.Duration + timePerRun + time.Duration(s.Procs+s.Standbys)*timePerProcess
	if s.BlocksThreads() {
		d += time.Duration(s.Clients) * timePerThread
	}
	return d
}

func estimate(specs []Spec, rounds int) (d time.Duration) {
	for _, spec := range specs {
		d += spec.estimate() * time.Duration(rounds)
	}
	return d
}

// roughly writes a time no more exactly than it is known.
func roughly(d time.Duration) string {
	if d < 90*time.Second {
		return fmt.Sprintf("%.0f s", max(d.Seconds(), 1))
	}
	return fmt.Sprintf("%.0f min", d.Minutes())
}

// progress writes only between runs, so it takes nothing from a measurement. Its
// errors are those of writing to standard error, and ignored.
type progress struct {
	bar *progressbar.ProgressBar
	log io.Writer
	// columns is the terminal's width.
	columns int

	began      time.Time
	done, runs int
	// spent and left are the estimates of the runs that are done, and of the rest.
	spent, left time.Duration
}

func newProgress(out Outputs, specs []Spec, rounds int) *progress {
	p, screen := &progress{log: io.Discard, columns: 80}, io.Discard
	if file, ok := out.Progress.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		screen = file
		if columns, _, _ := term.GetSize(int(file.Fd())); columns > 0 {
			p.columns = columns
		}
	} else if out.Log {
		p.log = out.Progress
	}
	p.bar = progressbar.NewOptions(rounds*len(specs),
		progressbar.OptionSetWriter(screen),
		progressbar.OptionSetWidth(10),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionClearOnFinish(),
	)
	p.expect(specs, rounds)
	return p
}

// expect starts the count again, for so many rounds.
func (p *progress) expect(specs []Spec, rounds int) {
	p.began, p.done, p.runs, p.spent, p.left = time.Now(), 0, rounds*len(specs), 0, estimate(specs, rounds)
	p.bar.Reset()
	p.bar.ChangeMax(p.runs)
}

func (p *progress) begin(spec Spec) {
	left := p.left
	if p.spent > 0 { // the runs so far correct the estimate
		left = time.Duration(float64(left) * float64(time.Since(p.began)) / float64(p.spent))
	}
	step := fmt.Sprintf("%s left: %v", roughly(left), spec)
	fmt.Fprintf(p.log, "[%d/%d] %s\n", p.done+1, p.runs, step)
	// A line that wraps cannot be redrawn.
	const barColumns = 32
	p.bar.Describe(step[:min(len(step), max(p.columns-barColumns, 0))])
}

func (p *progress) end(spec Spec) {
	p.done, p.spent, p.left = p.done+1, p.spent+spec.estimate(), p.left-spec.estimate()
	_ = p.bar.Add(1)
}

func (p *progress) close() { _ = p.bar.Clear() }
