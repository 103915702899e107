// Package metrics exports the figures of sets, primitives and backends to
// Prometheus. It has no global state: register a [Collector] on a registry of
// your own.
//
// A source in a segment reports for every process that has ever used it, so one
// process can export for all, and counters do not fall when a process dies.
//
// Counting is always on. Waits and flushes are timed only while a collector
// exists, and only in samples. A scrape reads atomics, and takes none of the
// locks that waiters and leaders use.
//
// docs/metrics.md lists the metrics.
package metrics

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// A Source is a *sema.Set, any primitive, or the result of [Backend].
//
// A primitive that was opened on a set leaves its waits and wakes to that set,
// so export both. Once its set is closed, a source reports nothing.
type Source = interface{ observed }

type observed = observe.Source

// Backend returns the Source of a backend that is used alone. A set already
// reports the wakes that it sends through its backend.
func Backend(b *wake.Backend) Source {
	if b == nil {
		return nil
	}
	return observe.NewReporter(func() observe.Figures {
		status := b.Status()
		return observe.Figures{Kernel: &observe.Kernel{
			Stats:     b.Stats(),
			Live:      map[segment.Process]wake.Status{0: status},
			Fallbacks: map[wake.Reason]uint64{status.Reason: 1},
		}}
	}, nil)
}

// Config describes a Collector.
type Config struct {
	// Sources is what to export. Each key becomes the label "source".
	Sources map[string]Source
	// Labels go on every metric. They cannot be named source, backend, reason,
	// lock, level or le.
	//
	// Collectors can share a registry if they give the same label names, and
	// differ in a label's value or have no source name in common.
	Labels prometheus.Labels
}

// A Collector is a [prometheus.Collector]. It is safe for concurrent use.
type Collector struct {
	sources []source

	mu     sync.RWMutex // keeps a scrape from turning the timing on after Close
	closed bool
}

type source struct {
	Source
	descs map[string]*prometheus.Desc
}

// New returns a Collector, and starts timing its sources in all their processes.
func New(cfg Config) (*Collector, error) {
	if len(cfg.Sources) == 0 {
		return nil, errors.New("metrics: the config has no sources")
	}
	for name := range cfg.Labels {
		if isOwnLabel(name) {
			return nil, fmt.Errorf("metrics: the label %q is the collector's own", name)
		}
	}
	c := new(Collector)
	for name, s := range cfg.Sources {
		if name == "" {
			return nil, errors.New("metrics: a source has no name")
		}
		if isNil(s) {
			return nil, fmt.Errorf("metrics: source %q is nil", name)
		}
		labels := prometheus.Labels{sourceLabel: name}
		maps.Copy(labels, cfg.Labels)
		descs, err := describe(labels)
		if err != nil {
			return nil, fmt.Errorf("metrics: source %q: %w", name, err)
		}
		c.sources = append(c.sources, source{s, descs})
	}
	for _, s := range c.sources {
		observe.SetTiming(s, true)
	}
	return c, nil
}

func isNil(s Source) bool {
	value := reflect.ValueOf(s)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, s := range c.sources {
		for _, desc := range s.descs {
			out <- desc
		}
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	if !c.keepTiming() {
		return
	}
	for _, s := range c.sources {
		for _, sample := range samplesOf(observe.Read(s)) {
			out <- sample.metric(s.descs[sample.name], sample.values)
		}
	}
}

// keepTiming reports whether c is open, and if so turns the timing back on:
// another collector of the same source, in any process, may have been closed.
func (c *Collector) keepTiming() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.closed {
		return false
	}
	for _, s := range c.sources {
		observe.SetTiming(s, true)
	}
	return true
}

// Close stops the timing, until the next scrape of any other collector that has
// the same sources. A closed Collector reports nothing; unregister it before
// another takes its names. Closing again does nothing.
func (c *Collector) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	for _, s := range c.sources {
		observe.SetTiming(s, false)
	}
}
