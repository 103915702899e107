package result

import (
	"maps"
	"slices"
)

// baselineMode is what every other mode is compared with.
const baselineMode = "per-waiter"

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
	return name == baselineMode || slices.Contains(slices.Collect(maps.Values(baselineVariants)), name)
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

func throughput(f Figures) float64 { return f.OpsPerSec }
func cpuTime(f Figures) float64    { return f.CPUUSPerOp }

// A contrast sets each result against the one that differs from it only in having
// baseline as its value of one dimension.
type contrast struct {
	baseline  string
	dimension func(*Case) *string
	byCase    map[Case]Result
}

func (s Sheet) contrasts() []contrast {
	byCase := map[Case]Result{}
	for _, r := range s.Results {
		byCase[r.Choices()] = r
	}
	all := []contrast{
		{baselineVariants[s.Workload], func(c *Case) *string { return &c.Variant }, byCase},
		{baselineMode, func(c *Case) *string { return &c.Mode }, byCase},
		{s.baselineVia(), func(c *Case) *string { return &c.Via }, byCase},
	}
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
	for _, s := range f.Sheets() {
		for _, c := range s.contrasts() {
			for _, r := range s.Results {
				if ratio := c.ratio(r, throughput); ratio.Pairs != 0 && !ratio.Within(Tolerance) {
					cases[r.Choices()], cases[c.baselineOf(r)] = true, true
				}
			}
		}
	}
	return cases
}
