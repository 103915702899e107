package result

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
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
	return ViaCall
}

// IsBaseline reports whether name is a mode or variant that others are
// compared with.
func IsBaseline(name string) bool {
	return name == baselineMode || slices.Contains(slices.Collect(maps.Values(baselineVariants)), name)
}

// A verdict says whether two sets of runs differ by more than they vary.
type verdict int

const (
	untested verdict = iota // one side has a single run
	withinNoise
	distinct
)

// A ratio compares a result's throughput with its baseline's.
type ratio struct {
	median float64
	// low and high pair the slowest run of one side with the fastest of the other.
	low, high float64
	verdict   verdict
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

// compare reports false if a run of the baseline completed nothing.
func compare(r, baseline Result) (ratio, bool) {
	throughput := func(f Figures) float64 { return f.OpsPerSec }
	ours, theirs := r.Samples(throughput), baseline.Samples(throughput)
	if baseline.OpsPerSec <= 0 || slices.Min(theirs) <= 0 {
		return ratio{}, false
	}
	compared := spread(ours, theirs)
	compared.median = r.OpsPerSec / baseline.OpsPerSec
	return compared, true
}

// spread returns all of a ratio but its median.
func spread(ours, theirs []float64) ratio {
	return ratio{
		low:     slices.Min(ours) / slices.Max(theirs),
		high:    slices.Max(ours) / slices.Min(theirs),
		verdict: judge(ours, theirs),
	}
}

// Compare divides the median of ours by that of theirs. It also describes the
// ratio as the table does, with its spread and whether it is within noise. The
// ratio is NaN if a side is empty, or one of theirs is not positive.
func Compare(ours, theirs []float64) (float64, string) {
	if len(ours) == 0 || len(theirs) == 0 || slices.Min(theirs) <= 0 {
		return math.NaN(), "n/a"
	}
	r := spread(ours, theirs)
	r.median = Median(ours) / Median(theirs)
	return r.median, r.String()
}

// Median returns the middle of values, which must not be empty.
func Median(values []float64) float64 { return median(slices.Clone(values)) }

// judge tests at the 5% level. It uses benchstat's rank test where that can
// reach the level, which takes four runs a side. With fewer it uses Welch's
// t-test, on logarithms because noise grows with throughput.
func judge(a, b []float64) verdict {
	var test benchmath.Assumption = benchmath.AssumeNothing
	switch runs := min(len(a), len(b)); {
	case runs < 2:
		return untested
	case runs < 4:
		test = benchmath.AssumeNormal
	}
	sample := func(values []float64) *benchmath.Sample {
		logs := make([]float64, len(values))
		for i, v := range values {
			logs[i] = math.Log1p(v)
		}
		return benchmath.NewSample(logs, &benchmath.DefaultThresholds)
	}
	if test.Compare(sample(a), sample(b)).P < benchmath.DefaultThresholds.CompareAlpha {
		return distinct
	}
	return withinNoise
}

func (r ratio) String() string {
	if r.verdict == untested {
		return formatFactor(r.median) + "x (1 run)"
	}
	s := fmt.Sprintf("%sx (%s-%s)", formatFactor(r.median), formatFactor(r.low), formatFactor(r.high))
	if r.verdict == withinNoise {
		s += " noise"
	}
	return s
}
