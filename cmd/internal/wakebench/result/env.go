package result

import (
	"fmt"
	"strings"
	"time"
)

// Env describes the machine and the program that measured. Results with equal ones
// can be compared. Older files lack the keys from GOMAXPROCS on.
type Env struct {
	Kernel string `json:"kernel"`
	// CPUs counts the processors in Affinity.
	CPUs    int    `json:"cpus"`
	CPU     string `json:"cpu,omitempty"`
	Arch    string `json:"arch,omitempty"`
	Go      string `json:"go"`
	Version string `json:"version"`

	// GOMAXPROCS is that of a run on all the processors. A confined run has at most its own count.
	GOMAXPROCS int `json:"gomaxprocs,omitzero"`
	// Affinity lists the processors that the benchmark was given, and CPUOrder has them
	// in the order in which a confined run takes them.
	Affinity string   `json:"affinity,omitzero"`
	CPUOrder string   `json:"cpu_order,omitzero"`
	Topology Topology `json:"topology,omitzero"`
	Governor string   `json:"governor,omitzero"`
	// Variables are those of the environment that tune the library or Go, as a shell would set them.
	Variables string `json:"variables,omitzero"`
}

// Topology counts what the processors of an [Env] belong to. A count is 0 if the
// kernel does not say.
type Topology struct {
	Cores   int `json:"cores,omitzero"`
	Sockets int `json:"sockets,omitzero"`
	Nodes   int `json:"numa_nodes,omitzero"`
}

// An Invocation is one command that measured.
type Invocation struct {
	Date    time.Time `json:"date"`
	Command string    `json:"command"`
	Load    Load      `json:"load"`
}

// Load is what else the machine was doing.
type Load struct {
	// Average is the kernel's load average over the minute before the first run.
	Average float64 `json:"average"`
	// OtherCPUs is how many processors other programs and the hypervisor took during the runs, on average.
	OtherCPUs float64 `json:"other_cpus"`
	// Busy says that they took enough to spoil the figures.
	Busy bool `json:"busy"`
}

// A phrase is a list of facts, of which some are not known.
type phrase []string

func (p *phrase) add(when bool, part string) {
	if when {
		*p = append(*p, part)
	}
}

func (p phrase) String() string { return Printable(strings.Join(p, ", ")) }

// Describe names the machine and the program in one line.
func (e Env) Describe() string {
	p := phrase{Plural(e.CPUs, "CPU", "CPUs")}
	if e.CPU != "" {
		p[0] += " (" + e.CPU + ")"
	}
	p.add(e.Topology.Cores > 0, Plural(e.Topology.Cores, "core", "cores"))
	p.add(e.Topology.Sockets > 0, Plural(e.Topology.Sockets, "socket", "sockets"))
	p.add(e.Topology.Nodes > 0, Plural(e.Topology.Nodes, "NUMA node", "NUMA nodes"))
	p.add(e.Affinity != "", "affinity "+e.Affinity)
	p.add(e.Governor != "", "governor "+e.Governor)
	p.add(e.GOMAXPROCS > 0, fmt.Sprint("GOMAXPROCS ", e.GOMAXPROCS))
	p.add(e.Arch != "", e.Arch)
	p.add(e.Kernel != "", "Linux "+e.Kernel)
	p.add(e.Go != "", e.Go)
	p.add(e.Version != "", "wakebench "+e.Version)
	p.add(e.Variables != "", e.Variables)
	return p.String()
}

// Describe says when the command ran, and beside what.
func (in Invocation) Describe() string {
	return fmt.Sprintf("%s, load average %.2f before, other work on %.2f CPUs meanwhile",
		in.Date.UTC().Format("2006-01-02 15:04 MST"), in.Load.Average, in.Load.OtherCPUs)
}
