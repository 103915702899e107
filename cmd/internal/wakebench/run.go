//go:build linux

package wakebench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/shm"
)

// Outputs say where a plan's findings go.
type Outputs struct {
	// Results gets each run as soon as it has finished.
	Results *result.File
	// Progress gets notes, and a progress bar if it is a terminal.
	Progress io.Writer
	// Log gives Progress a line for each run if it is not a terminal.
	Log bool
	// AfterRound, if not nil, is called whenever every combination has had another run.
	AfterRound func()
	// Metrics, if not nil, exports each run while it lasts.
	Metrics *MetricsServer
}

// Run does all the runs, and stops at the first that fails. The combinations
// take turns, so that a change in the machine's speed touches them all alike.
// If ctx is cancelled it returns the context's error.
func (p *Plan) Run(ctx context.Context, out Outputs) error {
	out.Results.Notes = append(out.Results.Notes, p.notes...)
	for _, note := range p.notes {
		fmt.Fprintln(out.Progress, result.Printable(note))
	}
	bar := newProgress(out, p.specs, p.runs)
	defer bar.close()

	specs := p.specs
	var deadline time.Time
	for round := 0; len(specs) != 0; round++ {
		if err := p.runRound(ctx, specs, round, out, bar); err != nil {
			out.Results.Interrupted = true
			return cmp.Or(ctx.Err(), err)
		}
		if out.AfterRound != nil {
			out.AfterRound()
		}
		if round+1 < p.runs {
			continue
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(p.settle)
		}
		if !time.Now().Before(deadline) {
			break
		}
		// A case that sits a round out never comes back, so runs stay paired by their places.
		unsettled := out.Results.Unsettled()
		specs = slices.DeleteFunc(slices.Clone(specs), func(s Spec) bool { return !unsettled[s.resultCase("")] })
		bar.expect(specs, 1)
	}
	return nil
}

func (p *Plan) runRound(ctx context.Context, specs []Spec, round int, out Outputs, bar *progress) error {
	order := slices.All(specs)
	if round%2 == 1 { // so that none always follows the same other
		order = slices.Backward(specs)
	}
	for _, spec := range order {
		bar.begin(spec)
		got, err := p.runOne(ctx, spec, out.Metrics)
		if err != nil {
			return fmt.Errorf("%v: %w", spec, err)
		}
		out.Results.Add(spec.resultCase(got.backend), got.figures)
		bar.end(spec)
	}
	return nil
}

func (p *Plan) runOne(ctx context.Context, spec Spec, metrics *MetricsServer) (_ outcome, err error) {
	var env []string
	if spec.CPUs > 0 {
		defer func() { err = errors.Join(err, p.processors.Confine()) }()
		if err := p.processors[:spec.CPUs].Confine(); err != nil {
			return outcome{}, err
		}
		env = []string{fmt.Sprint("GOMAXPROCS=", min(spec.CPUs, p.maxProcs))}
	}
	size, err := segmentSize(p.workload, spec)
	if err != nil {
		return outcome{}, err
	}
	seg, err := shm.CreateAnonymous(size)
	if err != nil {
		return outcome{}, err
	}
	exported := false
	defer func() {
		if !exported {
			err = errors.Join(err, seg.Close())
		}
	}()
	s := &supervisor{spec: spec, seg: seg, env: env, opened: func() error {
		if metrics == nil {
			return nil
		}
		err := metrics.export(p.workload, spec, seg)
		exported = err == nil
		return err
	}}
	return s.run(ctx)
}
