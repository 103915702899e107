package observe

import (
	"math/bits"
	"sync/atomic"
)

// Buckets is the number of buckets in a Histogram.
const Buckets = 38

// A Histogram counts values by powers of two. Counts[i] holds those above
// 2^(i-1) and up to 2^i; the last bucket also holds all larger ones.
type Histogram struct {
	Counts [Buckets]uint64
	Sum    uint64
}

// Count returns how many values were recorded.
func (h *Histogram) Count() (n uint64) {
	for _, count := range h.Counts {
		n += count
	}
	return n
}

// A Recorder builds a Histogram. It can live in a segment.
type Recorder struct {
	sum    atomic.Uint64
	counts [Buckets]atomic.Uint64
}

// Record counts one value.
func (r *Recorder) Record(value uint64) {
	r.counts[min(bits.Len64(max(value, 1)-1), Buckets-1)].Add(1)
	r.sum.Add(value)
}

// AddTo adds what was recorded to h.
func (r *Recorder) AddTo(h *Histogram) {
	for i := range r.counts {
		h.Counts[i] += r.counts[i].Load()
	}
	h.Sum += r.sum.Load()
}
