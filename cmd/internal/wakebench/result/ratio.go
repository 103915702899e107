package result

import (
	"fmt"
	"math"

	"golang.org/x/perf/benchmath"
)

// A Ratio compares two series of runs that took turns. Each run is divided by its partner
// in time, so a change in the machine's speed that both saw cancels out.
type Ratio struct {
	// Median is that of the pairs' ratios. It is NaN if there is no pair.
	Median float64
	// Low and High bound its 95% confidence interval, given two pairs or more.
	Low, High float64
	Pairs     int
}

const (
	confidence = 0.95
	// Tolerance is the factor within which a difference does not matter.
	Tolerance = 1.05
	// EnoughPairs is the fewest whose order alone gives the interval. With fewer it is
	// Student's, which takes the ratios' logarithms to be normal.
	EnoughPairs = 6
)

// Compare pairs the runs in order. It leaves out those with no partner, and pairs in
// which either figure is not positive, which means that it was not measured.
func Compare(ours, theirs []float64) Ratio {
	var logs []float64
	for i := range min(len(ours), len(theirs)) {
		if ours[i] > 0 && theirs[i] > 0 {
			logs = append(logs, math.Log(ours[i])-math.Log(theirs[i]))
		}
	}
	if len(logs) == 0 {
		return Ratio{Median: math.NaN()}
	}
	r := Ratio{Median: math.Exp(median(logs)), Pairs: len(logs)}
	var assumption benchmath.Assumption = benchmath.AssumeNothing
	if r.Pairs < EnoughPairs {
		assumption = benchmath.AssumeNormal
	}
	interval := assumption.Summary(benchmath.NewSample(logs, &benchmath.DefaultThresholds), confidence)
	r.Low, r.High = math.Exp(interval.Lo), math.Exp(interval.Hi)
	return r
}

// Within reports whether the interval reaches no further than a factor from the median.
// Runs may stop on that. Stopping once the interval leaves out 1 would make it wrong three
// times as often as it claims.
func (r Ratio) Within(factor float64) bool {
	return r.Pairs >= EnoughPairs && r.Median <= r.Low*factor && r.High <= r.Median*factor
}

// Undecided reports whether the runs show neither a difference, nor that there is none
// beyond Tolerance.
func (r Ratio) Undecided() bool { return r.Pairs < 2 || r.spansOne() && !r.level() }

func (r Ratio) spansOne() bool { return r.Low <= 1 && 1 <= r.High }

func (r Ratio) level() bool { return r.spansOne() && 1/Tolerance <= r.Low && r.High <= Tolerance }

// figures gives the median, with its interval if it has one.
func (r Ratio) figures() string {
	if r.Pairs < 2 {
		return formatFactor(r.Median) + "x"
	}
	return fmt.Sprintf("%sx (%s-%s)", formatFactor(r.Median), formatFactor(r.Low), formatFactor(r.High))
}

func (r Ratio) String() string {
	switch r.Pairs {
	case 0:
		return blank
	case 1:
		return r.figures() + " (1 run)"
	}
	s := r.figures()
	switch {
	case r.level():
		s += " level"
	case r.Undecided():
		s += " noise"
	}
	return s
}
