//go:build linux

package wakebench

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A Survey is a plan for a whole machine. It varies processors, clients and processes
// one at a time around a central case, since all their combinations would take hours.
type Survey struct {
	// Clients and Procs are those of the central case. Zero sizes them to the machine.
	Clients, Procs int
	Runs           int
	Settings
}

// A shape is the size of a case.
type shape struct{ cpus, clients, procs int }

// Plan leaves out, with a note, the cases for which the machine has no room.
func (s Survey) Plan(workload Workload) (*Plan, error) {
	// GOMAXPROCS is the lower under a cgroup's quota.
	cpus := min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	return s.planFor(workload, cpus, ReadLimits())
}

func (s Survey) planFor(workload Workload, cpus int, limits Limits) (*Plan, error) {
	centre := shape{cpus, cmp.Or(s.Clients, max(4096, 64*cpus)), cmp.Or(s.Procs, min(max(8, cpus), MaxProcs))}
	p, err := draftPlan(workload, Options{
		CPUs: []int{1}, Clients: []int{centre.clients}, Procs: []int{centre.procs}, Runs: s.Runs, Settings: s.Settings,
	})
	if err != nil {
		return nil, err
	}
	// The estimates are rough, and a survey runs unattended, so it takes half of what is left.
	for _, l := range []*Limit{&limits.Threads, &limits.Memory} {
		*l = Limit{l.Left / 2, "a survey's half of " + l.Source}
	}
	inEachMode := p.specs
	specsOf := func(size shape) ([]Spec, error) {
		specs := slices.Clone(inEachMode)
		for i := range specs {
			specs[i].CPUs, specs[i].Clients, specs[i].Procs = size.cpus, size.clients, size.procs
			if err := p.admit(specs[i], limits); err != nil {
				return nil, err
			}
		}
		return specs, nil
	}
	for {
		centre.procs = min(centre.procs, centre.clients)
		if _, err = specsOf(centre); err == nil {
			break
		}
		if s.Clients > 0 || centre.clients == 1 {
			return nil, err
		}
		centre.clients /= 2
	}

	p.specs = nil
	for _, size := range centre.around() {
		specs, err := specsOf(size)
		if err != nil {
			p.notes = append(p.notes, fmt.Sprintf("The case of %s in %s is left out, for want of room under %s.",
				result.Plural(size.clients, "client", "clients"), result.Plural(size.procs, "process", "processes"), causeOf(err)))
		}
		p.specs = append(p.specs, specs...)
	}
	return p, nil
}

// causeOf names the limit that refused a run. The error's own advice is about flags that a survey lacks.
func causeOf(err error) string {
	if refusal, ok := errors.AsType[overLimit](err); ok {
		return refusal.source
	}
	return "the library's limits"
}

// around returns the shapes of a survey whose centre is c.
func (c shape) around() (all []shape) {
	add := func(cpus, clients, procs int) {
		if size := (shape{cpus, clients, min(procs, clients)}); !slices.Contains(all, size) {
			all = append(all, size)
		}
	}
	for _, cpus := range ladder(2, c.cpus) {
		add(cpus, c.clients, c.procs)
	}
	for _, clients := range append(ladder(8, c.clients), min(4*c.clients, MaxClients)) {
		add(c.cpus, clients, c.procs)
	}
	for _, procs := range ladder(8, min(max(256, 4*c.cpus), c.clients, MaxProcs)) {
		add(c.cpus, c.clients, procs)
		add(c.cpus, procs, procs) // PostgreSQL's shape, in which a doorbell saves nothing
	}
	return all
}

// ladder returns the powers of step that are below top, and top.
func ladder(step, top int) (rungs []int) {
	for n := 1; n < top; n *= step {
		rungs = append(rungs, n)
	}
	return append(rungs, top)
}

// Notes returns what [Plan.Run] will say before it starts.
func (p *Plan) Notes() []string { return p.notes }

// Describe lists the sizes of the plan's cases, and estimates its time.
func (p *Plan) Describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%6s %9s %9s\n", "CPUs", "clients", "processes")
	var modes []string
	for _, s := range p.specs {
		if !slices.Contains(modes, s.Mode) {
			modes = append(modes, s.Mode)
		}
		if s.Mode == modes[0] {
			fmt.Fprintf(&b, "%6d %9s %9s\n", s.CPUs, result.FormatCount(s.Clients), result.FormatCount(s.Procs))
		}
	}
	fmt.Fprintf(&b, "Modes: %s.\n%s, %d of each case, will take about %s.\n",
		strings.Join(modes, ", "), result.Plural(p.runs*len(p.specs), "run", "runs"), p.runs, roughly(estimate(p.specs, p.runs)))
	return b.String()
}
