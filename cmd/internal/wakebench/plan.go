//go:build linux

package wakebench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wakeup/wakeup/wake"
)

// Options say what to measure. Each list is swept, and every combination is
// run. Errors call the options by the names of wakebench's flags.
type Options struct {
	// Modes is nil for the four that compare ways of waking, less those that
	// need a ring if there is none, and those that a route cannot use.
	Modes      []string
	Variants   []string // may be nil
	Vias       []string // nil for the workload's default route
	Payloads   []int    // may be nil
	Clients    []int    // ignored by a clientless workload, as is Procs
	Procs      []int
	MaxSenders []int // may be nil
	Runs       int
	// Settle is how long to go on, after Runs rounds, with the cases whose ratios are not settled.
	Settle time.Duration
	Settings
}

// ErrNoRing is matched by the error for a mode that needs io_uring's futex
// wakes on a machine without them.
var ErrNoRing = errors.New("io_uring futex wakes are unavailable")

// A Plan is a list of runs that are known to be possible.
type Plan struct {
	workload Workload
	specs    []Spec
	runs     int
	settle   time.Duration
	notes    []string
}

// NewPlan checks the options against the workload and this machine. An error
// other than [ErrNoRing] means that they are wrong.
func NewPlan(workload Workload, opts Options) (*Plan, error) {
	traits := workload.Traits()
	if err := opts.check(traits); err != nil {
		return nil, err
	}
	p := &Plan{workload: workload, runs: opts.Runs, settle: opts.Settle}
	modes, err := p.chooseModes(opts.Modes)
	if err != nil {
		return nil, err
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
	if n := choices(opts.Clients) * choices(opts.Procs) * choices(opts.MaxSenders) * choices(opts.Payloads) *
		choices(opts.Vias) * choices(modes) * choices(opts.Variants); n > maxCombinations {
		return nil, fmt.Errorf("the sweep has %.0f combinations, and the limit is %d: use shorter lists, or measure it in pieces", n, maxCombinations)
	}

	specs := []Spec{{Workload: traits.Name, Settings: opts.Settings}}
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

	limits := ReadLimits()
	for _, spec := range p.specs {
		if err := checkAsync(spec); err != nil {
			return nil, err
		}
		size, err := segmentSize(workload, spec)
		if err != nil {
			return nil, err
		}
		if err := limits.admit(spec, size); err != nil {
			return nil, err
		}
	}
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

func (p *Plan) chooseModes(asked []string) ([]string, error) {
	needsRing := func(name string) bool { return modeNamed(name).Backend == wake.Ring }
	if slices.Contains(asked, AutoMode) {
		if err := checkDefaultBackend(); err != nil {
			return nil, err
		}
	}
	if asked != nil {
		if i := slices.IndexFunc(asked, needsRing); i >= 0 {
			if err := ProbeRing(); err != nil {
				return nil, fmt.Errorf("mode %s: %w: %w", asked[i], ErrNoRing, err)
			}
		}
		return asked, nil
	}
	names := slices.DeleteFunc(ModeNames(), func(name string) bool { return name == AutoMode })
	if err := ProbeRing(); err != nil {
		names = slices.DeleteFunc(names, needsRing)
		p.notes = append(p.notes, fmt.Sprintf("Modes batched and doorbell are left out, because %v: %v.", ErrNoRing, err))
	}
	return names, nil
}

// checkDefaultBackend finds out early whether WAKEUP_BACKEND can be obeyed.
func checkDefaultBackend() error {
	backend, err := wake.New(wake.Config{})
	if err == nil {
		return backend.Close()
	}
	if kind := os.Getenv("WAKEUP_BACKEND"); kind == "ring" || kind == wake.Ring.String() {
		return fmt.Errorf("mode %s: %w: %w", AutoMode, ErrNoRing, err)
	}
	return fmt.Errorf("mode %s: %w", AutoMode, err)
}

func (o Options) check(traits Traits) error {
	const day = 24 * time.Hour
	errs := []error{
		OneOf("--mode", append(ModeNames(), traits.PeerModes...), o.Modes...),
		OneOf("--via", traits.Routes, o.Vias...),
		InRange("--payload", 0, MaxPayload, o.Payloads...),
		InRange("--timeout", 0, day, o.Timeout),
		InRange("--runs", 1, 1000, o.Runs),
		InRange("--settle", 0, day, o.Settle),
		InRange("--warmup", 0, day, o.Warmup),
		InRange("--watchdog", 100*time.Millisecond, day, o.Watchdog),
		InRange("--flush", 0, time.Minute, o.Flush),
		InRange("--hold", 0, time.Minute, o.Hold),
		InRange("--lock-wait", 0, time.Minute, o.LockWait),
		InRange("--reply", 0, MaxPayload, o.Reply),
		InRange("--think", 0, time.Minute, o.Think),
		InRange("--rate", 0, 1e9, o.Rate),
		InRange("--short-submits", 0, 1, o.ShortSubmits),
	}
	if o.Think > 0 && o.Rate > 0 {
		errs = append(errs, errors.New("--think and --rate both say when an operation starts: use one of them"))
	}
	if o.Transactions == 0 {
		errs = append(errs, InRange("--duration", time.Millisecond, 30*day, o.Duration))
	}
	if !traits.Clientless {
		if len(o.Clients) == 0 || len(o.Procs) == 0 {
			return errors.New("--clients and --procs each need a value")
		}
		errs = append(errs, InRange("--clients", 1, MaxClients, o.Clients...), InRange("--procs", 0, MaxProcs, o.Procs...))
	}
	return errors.Join(errs...)
}

// InRange returns an error that gives the valid range if a flag has a value
// outside it.
func InRange[T int | float64 | time.Duration](flag string, lowest, highest T, values ...T) error {
	for _, v := range values {
		if inside := lowest <= v && v <= highest; !inside { // NaN is outside
			return fmt.Errorf("%s %v is out of range: use %v to %v", flag, v, lowest, highest)
		}
	}
	return nil
}

// OneOf returns an error that lists the valid names if a flag has another.
func OneOf(flag string, valid []string, values ...string) error {
	for _, v := range values {
		if !slices.Contains(valid, v) {
			return fmt.Errorf("%s %q is unknown: use %s", flag, v, strings.Join(valid, ", "))
		}
	}
	return nil
}
