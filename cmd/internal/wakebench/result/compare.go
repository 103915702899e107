package result

import (
	"maps"
	"slices"
)

// baselineVariants are what a workload's other variants are compared with.
var baselineVariants = map[string]string{SyncRep: "base", Replay: "none"}

// baselineVia returns what the sheet's other routes are compared with: the
// floor if it was measured, and otherwise the default.
func (s Sheet) baselineVia() string {
	if slices.ContainsFunc(s.Results, func(r Result) bool { return r.Via == ViaSlots }) {
		return ViaSlots
	}
	if s.Workload == SyncRep && slices.ContainsFunc(s.Results, func(r Result) bool { return r.Via == ViaGroup }) {
		return ViaGroup
	}
	return ViaCall
}

// IsBaseline reports whether name is a mode or variant that others are
// compared with.
func IsBaseline(name string) bool {
	return name == PerWaiter || slices.Contains(slices.Collect(maps.Values(baselineVariants)), name)
}

// Samples returns a figure of each run of r, or of its summary if the file
// kept no runs.
func (r Result) Samples(figure func(Figures) float64) []float64 {
	if len(r.Runs) == 0 {
		return []float64{figure(r.Figures)}
	}
	samples := make([]float64, len(r.Runs))
	for i, run := range r.Runs {
		samples[i] = figure(run)
	}
	return samples
}

// Median returns the middle of values, which must not be empty.
func Median(values []float64) float64 { return median(slices.Clone(values)) }

func throughput(f Figures) float64    { return f.OpsPerSec }
func medianLatency(f Figures) float64 { return f.Latency.P50 }
func tailLatency(f Figures) float64   { return f.Latency.P99 }
func cpuTime(f Figures) float64       { return f.CPUUSPerOp }

// A dimension is a choice along which results are compared.
type dimension func(*Case) *string

func modeOf(c *Case) *string    { return &c.Mode }
func variantOf(c *Case) *string { return &c.Variant }
func viaOf(c *Case) *string     { return &c.Via }

func (d dimension) valueOf(r Result) string { return *d(&r.Case) }

func varies(results []Result, d dimension) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return d.valueOf(r) != d.valueOf(results[0]) })
}

// A contrast sets each result against the one that differs from it only in having
// baseline as its value of one dimension.
type contrast struct {
	baseline string
	dimension
	byCase map[Case]Result
}

func (s Sheet) byCase() map[Case]Result {
	byCase := map[Case]Result{}
	for _, r := range s.Results {
		byCase[r.Choices()] = r
	}
	return byCase
}

func (s Sheet) variantContrast(byCase map[Case]Result) contrast {
	return contrast{baselineVariants[s.Workload], variantOf, byCase}
}

func (s Sheet) routeContrast(byCase map[Case]Result) contrast {
	return contrast{s.baselineVia(), viaOf, byCase}
}

// contrasts returns those that apply to every row.
func (s Sheet) contrasts() []contrast {
	byCase := s.byCase()
	all := []contrast{s.variantContrast(byCase), {PerWaiter, modeOf, byCase}, s.routeContrast(byCase)}
	return slices.DeleteFunc(all, func(c contrast) bool { return c.baseline == "" })
}

func (c contrast) baselineOf(r Result) Case {
	baseline := r.Choices()
	*c.dimension(&baseline) = c.baseline
	return baseline
}

// ratio has no pairs if r is a baseline, or has none.
func (c contrast) ratio(r Result, figure func(Figures) float64) Ratio {
	baseline := c.baselineOf(r)
	if baseline == r.Choices() {
		return Compare(nil, nil)
	}
	return Compare(r.Samples(figure), c.byCase[baseline].Samples(figure))
}

// Unsettled returns the [Case.Choices] of both sides of every ratio that is not yet within Tolerance.
func (f *File) Unsettled() map[Case]bool {
	cases := map[Case]bool{}
	check := func(c contrast, results []Result) {
		for _, r := range results {
			if ratio := c.ratio(r, throughput); ratio.Pairs != 0 && !ratio.Within(Tolerance) {
				cases[r.Choices()], cases[c.baselineOf(r)] = true, true
			}
		}
	}
	for _, s := range f.Sheets() {
		for _, c := range s.contrasts() {
			check(c, s.Results)
		}
		for _, q := range s.questions() {
			check(q.contrast, q.cases)
		}
	}
	return cases
}
