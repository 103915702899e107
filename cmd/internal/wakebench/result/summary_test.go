package result

import (
	"io"
	"math"
	"reflect"
	"testing"
)

func TestAddTakesMediansAndTotals(t *testing.T) {
	f := NewFile("test")
	c := Case{Workload: GroupClear, Mode: "doorbell"}
	for _, n := range []uint64{30, 10, 1000} {
		f.Add(c, Figures{
			OpsPerSec: float64(n), Started: n, Completed: n, PeakThreads: int(n),
			GroupFigures: &GroupFigures{GroupSizes: []SizeBucket{{1, 1, 2}, {n, n, 1}}},
		})
		f.Add(Case{Workload: Commit}, Figures{})
	}
	want := Figures{
		OpsPerSec: 30, Started: 1040, Completed: 1040, PeakThreads: 30,
		GroupFigures: &GroupFigures{GroupSizes: []SizeBucket{{1, 1, 6}, {10, 10, 1}, {30, 30, 1}, {1000, 1000, 1}}},
	}
	if len(f.Results) != 2 || !reflect.DeepEqual(f.Results[0].Figures, want) {
		t.Fatalf("got %+v, want two results, the first with %+v", f.Results, want)
	}
	if first := f.Results[0].Runs[0]; first.OpsPerSec != 30 || first.GroupSizes[0].Groups != 2 {
		t.Errorf("summarising changed the first run to %+v", first)
	}
	f.Add(c, Figures{OpsPerSec: 20})
	if got := f.Results[0].OpsPerSec; got != 25 {
		t.Errorf("median of an even number of runs = %v, want 25", got)
	}
}

// A figure added to the schema but not to the summary would always read zero.
func TestEveryFigureIsSummarised(t *testing.T) {
	run := Figures{}.withExtras()
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		switch v = reflect.Indirect(v); {
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		default:
			v.Set(reflect.ValueOf(7).Convert(v.Type()))
		}
	}
	fill(reflect.ValueOf(&run))
	if got := summarise([]Figures{run}); !reflect.DeepEqual(got, run) {
		t.Errorf("summary of one run = %+v, want the run, %+v", got, run)
	}
}

func TestFallbackIsNeverLabelledRing(t *testing.T) {
	for _, backends := range [][]string{{"io_uring", "futex", "io_uring"}, {"futex", "io_uring"}, {"runtime", "futex", "runtime"}} {
		f := NewFile("test")
		for _, backend := range backends {
			f.Add(Case{Workload: Commit, Mode: "auto", Backend: backend}, Figures{})
		}
		if len(f.Results) != 1 || f.Results[0].Backend != "futex" {
			t.Errorf("runs on %v gave %+v, want one result on futex", backends, f.Results)
		}
	}
}

func TestRunWithoutOperationsCanBeWritten(t *testing.T) {
	f := NewFile("test")
	for _, mode := range []string{"per-waiter", "doorbell"} {
		f.Add(Case{Workload: SyncRep, Mode: mode}, Figures{
			CPUUSPerOp: math.Inf(1), SyncRepFigures: &SyncRepFigures{BlockedFraction: math.NaN()},
		})
	}
	for _, format := range []Format{Table, JSON, Benchstat} {
		if err := f.Write(io.Discard, format); err != nil {
			t.Errorf("%s: %v", format, err)
		}
	}
}
