//go:build linux

package wakebench

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/machine"
)

// A Plan is a list of runs that are known to be possible.
type Plan struct {
	workload Workload
	specs    []Spec
	runs     int
	settle   time.Duration
	notes    []string
	// processors is nil unless some run is confined.
	processors machine.Processors
	// maxProcs is GOMAXPROCS before any confinement, which Go follows.
	maxProcs int
}

// NewPlan checks the options against the workload and this machine. An error
// other than [ErrNoRing] means that they are wrong.
func NewPlan(workload Workload, opts Options) (*Plan, error) {
	p, err := draftPlan(workload, opts)
	if err != nil {
		return nil, err
	}
	limits := ReadLimits()
	for _, spec := range p.specs {
		if err := p.admit(spec, limits); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) admit(spec Spec, limits Limits) error {
	if err := checkAsync(spec); err != nil {
		return err
	}
	size, err := segmentSize(p.workload, spec)
	if err != nil {
		return err
	}
	return limits.admit(spec, size)
}

// draftPlan returns every combination, whether or not the machine has room for it.
func draftPlan(workload Workload, opts Options) (_ *Plan, err error) {
	traits := workload.Traits()
	if err := cmp.Or(opts.check(traits), checkModes(opts.Modes)); err != nil {
		return nil, err
	}
	p := &Plan{workload: workload, runs: opts.Runs, settle: opts.Settle, maxProcs: runtime.GOMAXPROCS(0)}
	modes := opts.Modes
	if modes == nil {
		var note string
		if modes, note = defaultModes(); note != "" {
			p.notes = append(p.notes, note)
		}
	}
	if len(opts.CPUs) > 0 {
		if p.processors, err = machine.Allowed(); err != nil {
			return nil, fmt.Errorf("--cpus: %w", err)
		}
		if err := InRange("--cpus", 1, len(p.processors), opts.CPUs...); err != nil {
			return nil, fmt.Errorf("%w, the processors that this process may use", err)
		}
		if slices.Max(opts.CPUs) > p.maxProcs {
			p.notes = append(p.notes, fmt.Sprintf("GOMAXPROCS is %d, and stays so in runs on more processors.", p.maxProcs))
		}
	}
	if opts.ShortSubmits > 0 {
		p.notes = append(p.notes, fmt.Sprintf("Rings were made to take short counts with probability %g, which slows them.", opts.ShortSubmits))
	}
	if traits.Clientless {
		opts.Clients, opts.Procs = nil, nil
	}
	if opts.Transactions > 0 {
		opts.Duration = 0
	}
	if len(opts.Vias) == 0 && len(traits.Routes) > 0 {
		opts.Vias = traits.Routes[:1]
	}
	if n := choices(opts.CPUs) * choices(opts.Clients) * choices(opts.Procs) * choices(opts.MaxSenders) * choices(opts.Payloads) *
		choices(opts.Vias) * choices(modes) * choices(opts.Variants); n > maxCombinations {
		return nil, fmt.Errorf("the sweep has %.0f combinations, and the limit is %d: use shorter lists, or measure it in pieces", n, maxCombinations)
	}

	specs := []Spec{{Workload: traits.Name, Settings: opts.Settings}}
	specs = sweep(specs, opts.CPUs, func(s *Spec, n int) { s.CPUs = n })
	specs = sweep(specs, opts.Clients, func(s *Spec, n int) { s.Clients = n })
	specs = sweep(specs, opts.Procs, func(s *Spec, n int) { s.Procs = min(n, s.Clients) })
	specs = sweep(specs, opts.MaxSenders, func(s *Spec, n int) { s.MaxSenders = n })
	specs = sweep(specs, opts.Payloads, func(s *Spec, n int) { s.Payload = n })
	specs = sweep(specs, opts.Vias, func(s *Spec, name string) { s.Via = name })
	specs = sweep(specs, modes, func(s *Spec, name string) { s.Mode = name })
	if opts.Modes == nil {
		specs = slices.DeleteFunc(specs, func(s Spec) bool { return s.Async() && s.BlocksThreads() })
	}
	p.specs = sweep(specs, opts.Variants, func(s *Spec, name string) { s.Variant = name })
	return p, nil
}

func checkAsync(spec Spec) error {
	switch {
	case !spec.Async():
		return nil
	case spec.BlocksThreads():
		return fmt.Errorf("--via async has no waiter for each commit, so none to give a thread as --mode %s does: "+
			"use doorbell-futex, doorbell or auto, or leave out --mode", spec.Mode)
	case spec.Rate > 0:
		return errors.New("--via async keeps --clients commits in flight, so it cannot follow --rate: use --via call")
	case spec.Think > 0:
		return errors.New("--via async has no goroutine for each client, so none to sleep for --think: use --via call")
	}
	return nil
}

// maxCombinations would take more than half a day with the default runs.
const maxCombinations = 10_000

// choices returns a list's factor in the size of a sweep. Their product may not
// fit an integer.
func choices[T any](values []T) float64 { return float64(max(len(values), 1)) }

// sweep returns each distinct combination of a spec and a value, or the specs
// as they are if there are no values.
func sweep[T int | string](specs []Spec, values []T, set func(*Spec, T)) []Spec {
	if len(values) == 0 {
		return specs
	}
	var swept []Spec
	seen := make(map[Spec]bool)
	for _, spec := range specs {
		for _, value := range values {
			if set(&spec, value); !seen[spec] {
				seen[spec] = true
				swept = append(swept, spec)
			}
		}
	}
	return swept
}

func segmentSize(workload Workload, spec Spec) (int, error) {
	const bookkeeping = 1 << 20
	size, err := workload.Size(spec)
	return size + boardSize(spec) + bookkeeping, err
}
