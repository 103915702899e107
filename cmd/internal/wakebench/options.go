//go:build linux

package wakebench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Options say what to measure. Each list is swept, and every combination is
// run. Errors call the options by the names of wakebench's flags.
type Options struct {
	// Modes is nil for all that this machine and the route can run.
	Modes      []string
	Variants   []string // may be nil
	Vias       []string // nil for the workload's default route
	Payloads   []int    // may be nil
	Clients    []int    // ignored by a clientless workload, as is Procs
	Procs      []int
	MaxSenders []int // may be nil
	CPUs       []int // nil for all the processors
	Runs       int
	// Settle is how long to go on, after Runs rounds, with the cases whose ratios are not settled.
	Settle time.Duration
	Settings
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
