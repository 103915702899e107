//go:build linux

package main

import (
	"context"
	"io"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/glibc"
	"github.com/wakeup/wakeup/cmd/bench/internal/iceoryx"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const (
	ms       = time.Millisecond
	flush    = 110 * time.Microsecond
	workers  = 8
	crowd    = 4096
	patience = time.Minute

	// Short runs make close pairs. Thousands of threads take 100 ms to go round once, and need longer.
	brief, forThreads = 120 * ms, 400 * ms
)

// A lab runs contenders, at full size or for a smoke run.
type lab struct {
	options
	scratch string // a directory for what is compiled
	glibc   glibc.Program
	iceoryx iceoryx.Program
}

// size shrinks a count of clients, processes or slots for a smoke run.
func (l *lab) size(n int) int {
	const shrink = 80
	if l.quick {
		return (n + shrink - 1) / shrink
	}
	return n
}

// span shrinks a duration for a smoke run.
func (l *lab) span(d time.Duration) time.Duration {
	if l.quick {
		return d / 5
	}
	return d
}

// spec describes a closed loop of clients in the usual number of workers.
func (l *lab) spec(clients int, window time.Duration) wakebench.Spec {
	spec := wakebench.Spec{Clients: l.size(clients), Procs: min(workers, l.size(clients)), Settings: wakebench.Settings{
		Duration: l.span(window), Warmup: l.span(min(window/2, 200*ms)), Watchdog: patience,
	}}
	if l.quick {
		spec.Transactions = 100 // on a slow machine, a brief window could be empty
	}
	return spec
}

func code(name string) string { return "`" + name + "`" }

func inMode(w wakebench.Workload, spec wakebench.Spec, mode string) contender {
	spec.Mode = mode
	return contender{code(mode), func(ctx context.Context) (sample, error) { return runOnce(ctx, w, spec, nil) }}
}

func inVariant(w wakebench.Workload, spec wakebench.Spec, mode, variant string) contender {
	spec.Variant = variant
	return inMode(w, spec, mode).called(code(variant))
}

// runOnce goes through wakebench's runner. metrics may be nil.
func runOnce(ctx context.Context, w wakebench.Workload, spec wakebench.Spec, metrics *wakebench.MetricsServer) (sample, error) {
	var vias []string // a workload without routes refuses even an empty one
	if spec.Via != "" {
		vias = []string{spec.Via}
	}
	plan, err := wakebench.NewPlan(w, wakebench.Options{
		Modes: []string{spec.Mode}, Variants: []string{spec.Variant}, Vias: vias,
		Clients: []int{spec.Clients}, Procs: []int{spec.Procs}, MaxSenders: []int{spec.MaxSenders}, Payloads: []int{spec.Payload},
		Runs: 1, Settings: spec.Settings,
	})
	if err != nil {
		return sample{}, err
	}
	file := new(result.File)
	if err := plan.Run(ctx, wakebench.Outputs{Results: file, Progress: io.Discard, Metrics: metrics}); err != nil {
		return sample{}, err
	}
	return sample{Case: file.Results[0].Case, Figures: file.Results[0].Figures}, nil
}

// glibcThreads runs the clients as threads of the spec's workers.
func (l *lab) glibcThreads(spec wakebench.Spec) contender {
	return contender{"glibc, threads", func(ctx context.Context) (s sample, err error) {
		if l.glibc == "" {
			if l.glibc, err = glibc.Build(ctx, l.scratch); err != nil {
				return s, err
			}
		}
		s.Figures, err = l.glibc.Run(ctx, spec)
		return s, err
	}}
}

// glibcProcesses gives each client a process.
func (l *lab) glibcProcesses(spec wakebench.Spec) contender {
	spec.Procs = spec.Clients
	return l.glibcThreads(spec).called("glibc, processes")
}

func counted(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return result.FormatCount(n) + " " + thing
}
