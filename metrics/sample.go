package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakeup/wakeup/internal/observe"
)

const sourceLabel = "source"

// A sample is one series of one source, at one scrape.
type sample struct {
	name, help     string
	labels, values []string // besides the source's; each label has a fixed set of values
	metric         func(desc *prometheus.Desc, values []string) prometheus.Metric
}

func scalar(name, help string, valueType prometheus.ValueType, value float64) sample {
	return sample{name: name, help: help, metric: func(desc *prometheus.Desc, values []string) prometheus.Metric {
		return prometheus.MustNewConstMetric(desc, valueType, value, values...)
	}}
}

func counter(name string, value uint64, help string) sample {
	return scalar(name, help, prometheus.CounterValue, float64(value))
}

func gauge[N int | uint64 | float64](name string, value N, help string) sample {
	return scalar(name, help, prometheus.GaugeValue, float64(value))
}

func flag(name string, set bool, help string) sample {
	if set {
		return gauge(name, 1, help)
	}
	return gauge(name, 0, help)
}

// A scale picks the powers of two that bound a histogram's buckets.
type scale struct {
	first, last int
	perUnit     float64 // recorded values to one exported unit
}

var (
	sizes   = scale{first: 0, last: 16, perUnit: 1}   // 1 to 65,536
	seconds = scale{first: 8, last: 36, perUnit: 1e9} // 256 ns to 69 s
)

func (s scale) histogram(name string, h *observe.Histogram, help string) sample {
	return sample{name: name, help: help, metric: func(desc *prometheus.Desc, values []string) prometheus.Metric {
		buckets := make(map[float64]uint64, s.last-s.first+1)
		var upTo uint64
		for power, count := range h.Counts[:s.last+1] {
			upTo += count
			if power >= s.first {
				buckets[float64(uint64(1)<<power)/s.perUnit] = upTo
			}
		}
		return prometheus.MustNewConstHistogram(desc, h.Count(), float64(h.Sum)/s.perUnit, buckets, values...)
	}}
}

func labelled(label, value string, samples ...sample) []sample {
	for i := range samples {
		samples[i].labels, samples[i].values = []string{label}, []string{value}
	}
	return samples
}

func isOwnLabel(name string) bool {
	return name == sourceLabel || name == "le" ||
		slices.ContainsFunc(everyMetric, func(s sample) bool { return slices.Contains(s.labels, name) })
}

// describe returns one source's descriptors by metric name. The source's name is a constant
// label, which lets a registry tell collectors apart and refuse a name used twice.
func describe(labels prometheus.Labels) (map[string]*prometheus.Desc, error) {
	descs := map[string]*prometheus.Desc{}
	for _, s := range everyMetric {
		descs[s.name] = prometheus.NewDesc(s.name, s.help, s.labels, labels)
		if err := descs[s.name].Err(); err != nil {
			return nil, err
		}
	}
	return descs, nil
}
