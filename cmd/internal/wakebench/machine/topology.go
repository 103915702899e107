//go:build linux

package machine

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A Processor is what the scheduler calls a CPU: one hardware thread.
type Processor struct {
	ID int
	// Processors that share a core, a socket or a NUMA node have the same name for it.
	// A name that the kernel does not give is empty.
	core, socket, node string
	governor           string
}

// Processors are some of a machine's, in the order in which a confined run takes them.
type Processors []Processor

// Allowed returns the processors on which this process may run.
func Allowed() (Processors, error) {
	ids, err := affinity(0)
	if err != nil {
		return nil, err
	}
	return read(os.DirFS("/sys/devices/system/cpu"), ids), nil
}

// read describes the processors with these IDs, which are in rising order. An affinity
// never has one that is offline.
func read(cpus fs.FS, ids []int) Processors {
	all := make(Processors, len(ids))
	for i, id := range ids {
		dir := "cpu" + strconv.Itoa(id)
		line := func(name string) string {
			text, _ := fs.ReadFile(cpus, path.Join(dir, name))
			return strings.TrimSpace(string(text))
		}
		// Siblings name a core, because core_id repeats across sockets and dies.
		all[i] = Processor{
			ID:       id,
			core:     line("topology/thread_siblings_list"),
			socket:   line("topology/physical_package_id"),
			governor: line("cpufreq/scaling_governor"),
		}
		if links, _ := fs.Glob(cpus, dir+"/node[0-9]*"); len(links) > 0 {
			all[i].node = path.Base(links[0])
		}
	}
	return all.ordered()
}

// ordered fills one node before the next, and one core before the next. The largest
// of each comes first, so a core that the affinity splits is taken after the whole ones.
func (ps Processors) ordered() (ordered Processors) {
	for _, node := range ps.largestFirst(func(p Processor) string { return cmp.Or(p.node, p.socket) }) {
		for _, core := range node.largestFirst(func(p Processor) string { return cmp.Or(p.core, strconv.Itoa(p.ID)) }) {
			ordered = append(ordered, core...)
		}
	}
	return ordered
}

func (ps Processors) largestFirst(name func(Processor) string) []Processors {
	groups := map[string]Processors{}
	for _, p := range ps {
		groups[name(p)] = append(groups[name(p)], p)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Processors) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a[0].ID, b[0].ID))
	})
}

// names returns the distinct names that the kernel gave.
func (ps Processors) names(name func(Processor) string) []string {
	seen := map[string]bool{}
	for _, p := range ps {
		seen[name(p)] = true
	}
	delete(seen, "")
	return slices.Sorted(maps.Keys(seen))
}

func (ps Processors) ids() []int {
	ids := make([]int, len(ps))
	for i, p := range ps {
		ids[i] = p.ID
	}
	return ids
}

// Describe adds the processors to a result file's description of its machine.
func (ps Processors) Describe(env *result.Env) {
	env.Affinity, env.CPUOrder = formatList(slices.Sorted(slices.Values(ps.ids()))), formatList(ps.ids())
	env.Governor = strings.Join(ps.names(func(p Processor) string { return p.governor }), ",")
	env.Topology = result.Topology{
		Cores:   len(ps.names(func(p Processor) string { return p.core })),
		Sockets: len(ps.names(func(p Processor) string { return p.socket })),
		Nodes:   len(ps.names(func(p Processor) string { return p.node })),
	}
}

// formatList writes IDs as taskset -c reads them, and keeps their order: "0-3,8".
func formatList(ids []int) string {
	var spans []string
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[0]+n {
			n++
		}
		span := strconv.Itoa(ids[0])
		if n > 1 {
			span += fmt.Sprint("-", ids[n-1])
		}
		spans, ids = append(spans, span), ids[n:]
	}
	return strings.Join(spans, ",")
}
