package settest

import (
	"errors"
	"runtime/metrics"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
)

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Go runs f on a goroutine of its own, and delivers its result.
func Go(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// Receive returns the next value from c, and ends the test if none comes. It then shows
// where every goroutine is, since a rare hang may not come again, and whether it was the
// runtime that stood still.
func Receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(peertest.Patience):
		Check(t, pprof.Lookup("goroutine").WriteTo(t.Output(), 1))
		t.Fatalf("a call hangs; the longest that the runtime took to stop the world was about %.3g s", longestStop())
	}
	return value
}

func longestStop() (seconds float64) {
	samples := []metrics.Sample{{Name: "/sched/pauses/stopping/gc:seconds"}, {Name: "/sched/pauses/stopping/other:seconds"}}
	metrics.Read(samples)
	for _, sample := range samples {
		stops := sample.Value.Float64Histogram()
		for i, n := range stops.Counts {
			if n != 0 {
				seconds = max(seconds, stops.Buckets[i])
			}
		}
	}
	return seconds
}

// Expect ends the test unless the result matches every error in want or, given none, is nil.
func Expect(t testing.TB, result <-chan error, want ...error) {
	t.Helper()
	err := Receive(t, result)
	if len(want) == 0 {
		Check(t, err)
	}
	for _, w := range want {
		if !errors.Is(err, w) {
			t.Fatalf("got error %v, want %v", err, w)
		}
	}
}

// Together runs f for n parties at once, and ends the test if any fails or hangs.
func Together(t testing.TB, n int, f func(party int) error) {
	t.Helper()
	results := make(chan error, n)
	for party := range n {
		go func() { results <- f(party) }()
	}
	for range n {
		Expect(t, results)
	}
}
