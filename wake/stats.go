package wake

import "sync/atomic"

// Stats counts the work of one flush, or of all so far. Each entry of a batch
// counts once, in RingWakes or in FutexWakes, however many threads it woke.
type Stats struct {
	Flushes      uint64 // batches that were not empty
	RingWakes    uint64 // entries sent through the ring
	RingCalls    uint64 // io_uring_enter calls, leaving out the probe in New
	FutexWakes   uint64 // entries sent through futex(2), or write(2) for a pipe
	FutexCalls   uint64 // futex(2) and write(2) calls
	ShortSubmits uint64 // times that the ring took less than it was offered
}

// totals is the running sum of Stats.
type totals struct {
	flushes, ringWakes, ringCalls, futexWakes, futexCalls, shortSubmits atomic.Uint64
}

func (t *totals) add(s Stats) {
	addNonZero(&t.flushes, s.Flushes)
	addNonZero(&t.ringWakes, s.RingWakes)
	addNonZero(&t.ringCalls, s.RingCalls)
	addNonZero(&t.futexWakes, s.FutexWakes)
	addNonZero(&t.futexCalls, s.FutexCalls)
	addNonZero(&t.shortSubmits, s.ShortSubmits)
}

func addNonZero(counter *atomic.Uint64, n uint64) {
	if n != 0 {
		counter.Add(n)
	}
}

func (t *totals) load() Stats {
	return Stats{
		Flushes:      t.flushes.Load(),
		RingWakes:    t.ringWakes.Load(),
		RingCalls:    t.ringCalls.Load(),
		FutexWakes:   t.futexWakes.Load(),
		FutexCalls:   t.futexCalls.Load(),
		ShortSubmits: t.shortSubmits.Load(),
	}
}
