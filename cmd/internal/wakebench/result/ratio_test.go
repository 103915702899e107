package result

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRatioIsPairedAndHasAnInterval(t *testing.T) {
	swinging := []float64{100, 300, 50, 200, 400, 80}
	times := func(factors ...float64) []float64 {
		for i := range factors {
			factors[i] *= swinging[i]
		}
		return factors
	}
	for _, c := range []struct {
		ours []float64
		want string
	}{
		{nil, "-"},
		{times(50), "50.0x (1 run)"},
		{times(0, 2), "2.00x (1 run)"},
		{times(1.9, 2, 2.1), "2.00x (1.76-2.26)"},
		{times(0.9, 1.1, 1.2), "1.10x (0.73-1.53) noise"},
		{times(1.08, 1.09, 1.1, 1.1, 1.11, 1.12), "1.10x (1.08-1.12)"},
		{times(0.98, 0.99, 1, 1, 1.01, 1.03), "1.00x (0.98-1.03) level"},
		{times(0.9, 0.99, 1, 1, 1.01, 1.03), "1.00x (0.90-1.03) noise"},
	} {
		if got := Compare(c.ours, swinging).String(); got != c.want {
			t.Errorf("%v: got %q, want %q", c.ours, got, c.want)
		}
	}
}

// Runs go on until the interval is narrow, on a machine whose speed swings far more than that.
func TestIntervalCoversTheTruthThoughRunsStopWhenItIsNarrow(t *testing.T) {
	for _, truth := range []float64{1, 1.2} {
		testCoverage(t, truth)
	}
}

func testCoverage(t *testing.T, truth float64) {
	const trials = 300
	r, covered := rand.New(rand.NewPCG(1, 2)), 0
	for range trials {
		var ours, theirs []float64
		for !Compare(ours, theirs).Within(Tolerance) {
			speed := math.Exp(r.NormFloat64())
			ours, theirs = append(ours, truth*speed*math.Exp(r.NormFloat64()/10)), append(theirs, speed*math.Exp(r.NormFloat64()/10))
		}
		if ratio := Compare(ours, theirs); ratio.Low <= truth && truth <= ratio.High {
			covered++
		}
	}
	if covered < trials*92/100 {
		t.Errorf("%d of %d intervals hold the true ratio, %v", covered, trials, truth)
	}
}

func TestOnlyRatiosThatAreNotNarrowAreUnsettled(t *testing.T) {
	f := NewFile("test")
	base, steady, wild := Case{Mode: "per-waiter"}, Case{Mode: "steady"}, Case{Mode: "wild"}
	addRuns(f, base, slices.Repeat([]float64{10}, 6)...)
	addRuns(f, steady, slices.Repeat([]float64{20, 20.5}, 3)...)
	addRuns(f, Case{Mode: "with no baseline", Clients: 2}, 1, 9)
	if got := f.Unsettled(); len(got) != 0 {
		t.Errorf("unsettled: %v", got)
	}
	addRuns(f, wild, slices.Repeat([]float64{20, 30}, 3)...)
	if got := f.Unsettled(); len(got) != 2 || !got[base] || !got[wild] {
		t.Errorf("unsettled: %v", got)
	}
}

func TestCPUTimeIsComparedWhereThroughputCannotDecide(t *testing.T) {
	f := NewFile("test")
	for _, ops := range []float64{50, 100, 200} {
		f.Add(Case{Mode: "per-waiter"}, Figures{OpsPerSec: 100, CPUUSPerOp: 4})
		f.Add(Case{Mode: "batched"}, Figures{OpsPerSec: ops, CPUUSPerOp: 2})
	}
	wantInTable(t, f, "CPU/commit", "noise 0.50x (0.50-0.50)")
}
