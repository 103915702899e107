//go:build linux

package wakebench

import (
	"math"
	"testing"
)

// feed offers n operations of one latency, and returns how many were timed.
func feed(s *sampler, d *dice, phase uint32, n int, latency int64) (timed int) {
	for range n {
		if weight := s.pick(d); weight != 0 {
			s.record(phase, weight, latency, -1)
			timed++
		}
	}
	return timed
}

func TestThinningSamplesDoesNotFavourEarlyOperations(t *testing.T) {
	s, d := newSampler(1), dice(1)
	timed := feed(s, &d, phaseMeasure, 900_000, 1000) + feed(s, &d, phaseMeasure, 1_100_000, 2000)
	if timed > 200_000 {
		t.Errorf("timed %d of 2,000,000", timed)
	}
	if n := float64(s.latency.TotalCount()); math.Abs(n/2e6-1) > 0.03 {
		t.Errorf("the samples stand for %v operations, want 2,000,000", n)
	}
	if early, late := s.latency.ValueAtPercentile(43), s.latency.ValueAtPercentile(47); early != 1000 || late != 2000 {
		t.Errorf("p43 = %d and p47 = %d, but the latency doubles at p45", early, late)
	}
}

func TestSlowWindowIsWhollySampledAfterLongWarmup(t *testing.T) {
	s, d := newSampler(8), dice(1)
	feed(s, &d, phaseWarmup, 1_000_000, 5_000_000)
	if timed := feed(s, &d, phaseMeasure, 2000, 1000); timed < 1000 {
		t.Errorf("timed %d of 2000", timed)
	}
	merged := make(samples)
	merged.add(samplesOf(s.latency))
	if got := merged.percentiles(); got.P50 != 1 || got.Max != 1 || s.wake.TotalCount() != 0 {
		t.Errorf("latency %+v, and %d wake samples", got, s.wake.TotalCount())
	}
}
