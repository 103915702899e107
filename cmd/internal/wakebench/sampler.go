//go:build linux

package wakebench

import (
	"sync"
	"sync/atomic"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const (
	samplesPerStride = 1 << 14 // over all processes
	maxStride        = 256
	crowdStride      = 16 // to begin with, from 256 processes up
	maxLatency       = int64(time.Hour)
)

// A sampler times a random share of one process's operations.
//
// It begins by timing all of them, and halves the share whenever it has taken
// a quota of samples. A sample counts for as many operations as it stands for,
// so the histograms are unbiased; a slow mode gets enough samples, and a fast
// one pays for few.
type sampler struct {
	_ [64]byte
	// stride is a power of two: one operation in stride is timed. Every
	// operation reads it, so it keeps its cache line to itself.
	stride atomic.Uint32
	_      [64]byte

	mu      sync.Mutex
	quota   int
	least   uint32 // the stride to begin with
	taken   int    // at this stride
	phase   uint32 // of the latest sample
	latency *hdr.Histogram
	wake    *hdr.Histogram
}

func newSampler(hosts int) *sampler {
	s := &sampler{quota: max(samplesPerStride/hosts, 64), least: 1, latency: newHistogram(), wake: newHistogram()}
	// A process among hundreds does too few operations to reach its quota, and would time them all.
	for s.least < crowdStride && int(s.least)*crowdStride <= hosts/2 {
		s.least *= 2
	}
	s.stride.Store(s.least)
	return s
}

// expect keeps to about one quota among so many operations in flight, all of
// which are picked before any of their samples can raise the stride.
func (s *sampler) expect(inFlight int) {
	for s.least < maxStride && int(s.least)*s.quota < inFlight {
		s.least *= 2
	}
	s.stride.Store(s.least)
}

// dice is a client's own random sequence, a linear congruential one.
type dice uint64

// pick returns the weight of the next operation's sample, or 0 to take none.
func (s *sampler) pick(d *dice) uint32 {
	*d = *d*6364136223846793005 + 1442695040888963407
	stride := s.stride.Load()
	if uint32(*d>>40)&(stride-1) != 0 {
		return 0
	}
	return stride
}

// record takes the sample of an operation that completed in the given phase.
// A negative wake means that there is no such time.
func (s *sampler) record(phase, weight uint32, latency, wake int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if phase == phaseMeasure {
		if s.phase < phaseMeasure { // a long warm-up must not starve the window
			s.phase, s.taken = phaseMeasure, 0
			s.stride.Store(s.least)
		}
		recordClamped(s.latency, latency, int64(weight))
		if wake >= 0 {
			recordClamped(s.wake, wake, int64(weight))
		}
	}
	if s.taken++; s.taken >= s.quota {
		s.taken = 0
		s.stride.Store(min(2*s.stride.Load(), maxStride))
	}
}

func newHistogram() *hdr.Histogram { return hdr.New(1, maxLatency, 3) }

func recordClamped(h *hdr.Histogram, ns, count int64) {
	_ = h.RecordValues(min(max(ns, 0), maxLatency), count) // fails only out of range
}

// samples is a histogram's counts by index, without the many that are zero.
type samples map[int]int64

func samplesOf(h *hdr.Histogram) samples {
	s := make(samples)
	for i, n := range h.Export().Counts {
		if n > 0 {
			s[i] = n
		}
	}
	return s
}

func (s samples) add(other samples) {
	for i, n := range other {
		s[i] += n
	}
}

func (s samples) percentiles() result.Latency {
	snapshot := newHistogram().Export()
	for i, n := range s {
		snapshot.Counts[i] = n
	}
	h := hdr.Import(snapshot)
	at := func(p float64) float64 { return result.Micros(time.Duration(h.ValueAtPercentile(p))) }
	return result.Latency{P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)}
}
