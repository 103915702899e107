package result

import (
	"cmp"
	"math"
	"slices"
)

// Add records one run of c and brings that case's summary up to date. Results
// keep the order of their first runs.
//
// Runs that differ only in their backend are one case, which is labelled
// io_uring only if all of them were: a fallback never passes for the ring.
// A figure that is not finite, as from dividing by no operations, becomes 0.
func (f *File) Add(c Case, run Figures) {
	i := slices.IndexFunc(f.Results, func(r Result) bool { return r.Choices() == c.Choices() })
	if i < 0 {
		i = len(f.Results)
		f.Results = append(f.Results, Result{Case: c})
	}
	r := &f.Results[i]
	if r.Backend != ByFutex && c.Backend != ByRuntime {
		r.Backend = c.Backend
	}
	r.Runs = append(r.Runs, finite(run))
	r.Figures = summarise(r.Runs)
}

// Choices returns c without its backend, the one field that is an outcome.
func (c Case) Choices() Case {
	c.Backend = ""
	return c
}

// optional returns the address of every real-valued figure for which 0 means that it
// was not measured.
func (f *Figures) optional() []*float64 {
	return []*float64{
		&f.Latency.P50, &f.Latency.P99, &f.Latency.P999, &f.Latency.Max,
		&f.WakeLatency.P50, &f.WakeLatency.P99, &f.WakeLatency.P999, &f.WakeLatency.Max,
		&f.LeaderNSPerWaiter, &f.GroupSizeMean, &f.CPUUSPerOp, &f.FlushMeasuredUS, &f.HoldMeasuredUS,
	}
}

// measures returns the address of every real-valued figure that f has, the optional ones first.
func (f *Figures) measures() []*float64 {
	m := append(f.optional(), &f.OpsPerSec, &f.WakeSyscallsPerOp, &f.RingShare, &f.ContextSwitchesPerOp, &f.SlowestShare)
	if f.GroupFigures != nil {
		m = append(m, &f.GroupedFraction, &f.HeldFraction)
	}
	if f.SyncRepFigures != nil {
		m = append(m, &f.SenderLocksPerOp, &f.ClientLocksPerOp, &f.BlockedFraction, &f.FastPathFraction)
	}
	return m
}

// withExtras returns a copy of f that has both optional parts, and shares
// neither with f.
func (f Figures) withExtras() Figures {
	f.GroupFigures = new(*cmp.Or(f.GroupFigures, &GroupFigures{}))
	f.SyncRepFigures = new(*cmp.Or(f.SyncRepFigures, &SyncRepFigures{}))
	f.GroupSizes = slices.Clone(f.GroupSizes)
	return f
}

// keepExtrasOf drops the optional parts that none of runs has.
func (f *Figures) keepExtrasOf(runs ...Figures) {
	if !slices.ContainsFunc(runs, func(r Figures) bool { return r.GroupFigures != nil }) {
		f.GroupFigures = nil
	}
	if !slices.ContainsFunc(runs, func(r Figures) bool { return r.SyncRepFigures != nil }) {
		f.SyncRepFigures = nil
	}
}

// finite returns a copy of run that JSON can represent.
func finite(run Figures) Figures {
	clean := run.withExtras()
	for _, m := range clean.measures() {
		if math.IsNaN(*m) || math.IsInf(*m, 0) {
			*m = 0
		}
	}
	clean.keepExtrasOf(run)
	return clean
}

// summarise totals the counts of runs and takes the median of everything else.
func summarise(runs []Figures) Figures {
	sum := Figures{}.withExtras()
	medians := sum.measures()
	samples := make([][]float64, len(medians))
	var threads, pss, rss []float64
	for _, run := range runs {
		run = run.withExtras()
		for i, m := range run.measures() {
			samples[i] = append(samples[i], *m)
		}
		threads = append(threads, float64(run.PeakThreads))
		pss = append(pss, float64(run.PSSBytes))
		rss = append(rss, float64(run.PeakRSSBytes))
		sum.Started += run.Started
		sum.Completed += run.Completed
		sum.GroupSizes = addBuckets(sum.GroupSizes, run.GroupSizes)
	}
	optional := len(sum.optional())
	for i, m := range medians {
		if i < optional {
			*m = measuredMedian(samples[i])
		} else {
			*m = median(samples[i])
		}
	}
	sum.PeakThreads = int(math.Ceil(median(threads)))
	sum.PSSBytes = int64(math.Ceil(measuredMedian(pss)))
	sum.PeakRSSBytes = int64(math.Ceil(median(rss)))
	sum.keepExtrasOf(runs...)
	return sum
}

// addBuckets adds the counts in more to the sorted histogram sum.
func addBuckets(sum, more []SizeBucket) []SizeBucket {
	for _, b := range more {
		i, found := slices.BinarySearchFunc(sum, b, func(x, y SizeBucket) int {
			return cmp.Or(cmp.Compare(x.Min, y.Min), cmp.Compare(x.Max, y.Max))
		})
		if found {
			sum[i].Groups += b.Groups
		} else {
			sum = slices.Insert(sum, i, b)
		}
	}
	return sum
}

// measuredMedian leaves out the zeros, and is 0 if nothing else remains.
func measuredMedian(values []float64) float64 {
	if values = slices.DeleteFunc(values, func(v float64) bool { return v == 0 }); len(values) == 0 {
		return 0
	}
	return median(values)
}

// median sorts values, which must not be empty, and returns their middle.
func median(values []float64) float64 {
	slices.Sort(values)
	n := len(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}
