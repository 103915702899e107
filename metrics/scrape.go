package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/wake"
)

// A scale picks the powers of two that bound a histogram's buckets.
type scale struct {
	first, last int
	perUnit     float64 // recorded values to one exported unit
}

var (
	sizes   = scale{first: 0, last: 16, perUnit: 1}   // 1 to 65,536
	seconds = scale{first: 8, last: 36, perUnit: 1e9} // 256 ns to 69 s
)

// A scrape turns one source's figures into metrics. Every series that a source
// can have is there from the start, so that its first increase can be seen.
type scrape struct {
	descs descs
	out   chan<- prometheus.Metric
}

func (s scrape) figures(f observe.Figures) {
	if f.Present != nil {
		s.present(f.Present)
	}
	if f.Kernel != nil {
		s.kernel(f.Kernel)
	}
	if f.Waits != nil {
		s.gauge(waiters, float64(f.Waits.Asleep))
		s.counter(slotWaits, f.Waits.SlotWaits)
		s.counter(cancelledWaits, f.Waits.Cancelled)
		s.counter(timedOutWaits, f.Waits.TimedOut)
		s.histogram(batchSize, &f.Waits.BatchSizes, sizes)
		s.histogram(flushDuration, &f.Waits.FlushNanos, seconds)
		s.histogram(waitDuration, &f.Waits.WaitNanos, seconds)
	}
	if f.GroupSizes != nil {
		s.histogram(groupSize, f.GroupSizes, sizes)
	}
	if f.Pipeline != nil {
		s.pipeline(f.Pipeline)
	}
	for _, lock := range f.Locks {
		s.counter(lockAcquisitions, lock.Acquired, lock.Name)
		s.counter(lockBlocks, lock.Blocked, lock.Name)
	}
	if f.Robust != nil {
		s.counter(lockRepairs, f.Robust.Repairs)
	}
	if f.Permits != nil {
		s.permits(f.Permits)
	}
	for _, level := range f.Levels {
		s.gauge(queueDepth, float64(level.Depth), level.Name)
		s.gauge(releasedPosition, float64(level.Released), level.Name)
	}
	if f.Levels != nil {
		s.counter(fastPathWaits, f.WatermarkHits)
	}
	if f.Peers != nil {
		s.gauge(peers, float64(f.Peers.Attached))
		s.counter(peerDeaths, f.Peers.Deaths)
		s.flag(nameLost, f.Peers.NameLost)
	}
}

func (s scrape) present(p *observe.Present) {
	s.flag(broken, p.Broken != "")
	if p.Slots == nil { // a set has waiters, and no holds
		s.gauge(primitiveWaiters, float64(p.WaiterCount()))
		s.gauge(holdAge, p.LongestHold().Seconds())
	}
	if p.Oldest != nil {
		s.gauge(transactionAge, p.Oldest.Age.Seconds())
	}
}

func (s scrape) kernel(k *observe.Kernel) {
	using, reasons := map[wake.Kind]int{}, map[wake.Reason]int{}
	for _, status := range k.Live {
		using[status.Kind]++
		reasons[status.Reason]++
	}
	backend := func(kind wake.Kind, wakes, calls uint64) {
		s.gauge(backendProcesses, float64(using[kind]), kind.String())
		s.counter(kernelWakes, wakes, kind.String())
		s.counter(wakeSyscalls, calls, kind.String())
	}
	backend(wake.Ring, k.RingWakes, k.RingCalls)
	backend(wake.Futex, k.FutexWakes, k.FutexCalls)
	for reason := wake.ReasonNone + 1; reason <= wake.ReasonRingFailed; reason++ {
		s.counter(fallbacks, k.Fallbacks[reason], reason.String())
		s.gauge(fallenBack, float64(reasons[reason]), reason.String())
	}
	s.counter(kernelFlushes, k.Flushes)
	s.counter(shortSubmits, k.ShortSubmits)
}

func (s scrape) pipeline(p *observe.Pipeline) {
	s.gauge(requestsInFlight, float64(p.InFlight))
	s.gauge(requestBytes, float64(p.RequestBytes))
	s.gauge(replyBytes, float64(p.ReplyBytes))
	s.histogram(requestsPerBatch, &p.BatchSizes, sizes)
	s.counter(spaceWaits, p.SpaceWaits)
	s.counter(timeouts, p.Timeouts)
	s.gauge(pipelineClients, float64(p.Clients))
	s.flag(hasLeader, p.HasLeader)
}

func (s scrape) permits(p *observe.Permits) {
	s.gauge(permits, float64(p.Size))
	s.gauge(permitsHeld, float64(p.Held))
	s.gauge(permitWaiters, float64(p.Waiters))
	s.counter(permitWaits, p.Waits)
	s.counter(permitsReclaimed, p.Reclaimed)
}

func (s scrape) gauge(f *family, value float64, label ...string) {
	s.out <- prometheus.MustNewConstMetric(s.descs[f], prometheus.GaugeValue, value, label...)
}

func (s scrape) flag(f *family, set bool) {
	if set {
		s.gauge(f, 1)
	} else {
		s.gauge(f, 0)
	}
}

func (s scrape) counter(f *family, value uint64, label ...string) {
	s.out <- prometheus.MustNewConstMetric(s.descs[f], prometheus.CounterValue, float64(value), label...)
}

func (s scrape) histogram(f *family, h *observe.Histogram, scale scale) {
	buckets := make(map[float64]uint64, scale.last-scale.first+1)
	var upTo uint64
	for power, count := range h.Counts[:scale.last+1] {
		upTo += count
		if power >= scale.first {
			buckets[float64(uint64(1)<<power)/scale.perUnit] = upTo
		}
	}
	s.out <- prometheus.MustNewConstHistogram(s.descs[f], h.Count(), float64(h.Sum)/scale.perUnit, buckets)
}
