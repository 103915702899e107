package wakestat

import (
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/readout"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/metrics"
)

// Exporter serves a target's figures at /metrics, and owns the target. It reads the segment
// anew for each scrape, and fails the scrape if it cannot.
func Exporter(target *Target) http.Handler {
	var mu sync.Mutex
	gather := func() ([]*dto.MetricFamily, error) {
		mu.Lock()
		defer mu.Unlock()
		file, err := target.File()
		if errors.Is(err, segment.ErrNameLost) {
			return lostName()
		} else if err != nil {
			return nil, err
		}
		seg, err := readout.Read(file)
		if err != nil {
			return nil, err
		}
		return families(seg)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{}))
	return mux
}

// segmentSource reports the processes of a segment that has no set to do so.
const segmentSource = "segment"

// lostName is all that is known of a segment that is in use, and out of this user's reach.
func lostName() ([]*dto.MetricFamily, error) {
	all, err := families(&readout.Segment{HeaderInfo: segment.HeaderInfo{NameLost: true}})
	return slices.DeleteFunc(all, func(f *dto.MetricFamily) bool { return f.GetName() != "wakeup_segment_name_lost" }), err
}

func families(seg *readout.Segment) ([]*dto.MetricFamily, error) {
	byName, hasPeers := map[string]observe.Figures{}, false
	for _, region := range seg.Regions {
		if region.HasFigures {
			byName[region.Name], hasPeers = region.Figures, hasPeers || region.Peers != nil
		}
	}
	if !hasPeers {
		figures := byName[segmentSource]
		figures.Peers = observe.PeersOf(&seg.HeaderInfo)
		byName[segmentSource] = figures
	}
	sources := map[string]metrics.Source{}
	for name, figures := range byName {
		sources[name] = observe.NewReporter(func() observe.Figures { return figures }, nil)
	}
	collector, err := metrics.New(metrics.Config{Sources: sources})
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector); err != nil {
		return nil, err
	}
	return registry.Gather()
}
