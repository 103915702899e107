//go:build linux

package wakebench

import (
	"errors"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/shm"
)

// A MetricsServer serves /metrics from the supervisor, which reads the figures
// of all processes straight from the segment. It exports the latest run of each
// mode, so a mode's counters start again from zero with each of its runs.
type MetricsServer struct {
	listener net.Listener
	server   *http.Server

	mu   sync.Mutex // held throughout a scrape, so that no segment goes away under it
	runs map[string]*exportedRun
}

type exportedRun struct {
	env      *Env
	instance Instance
	registry *prometheus.Registry
}

// ServeMetrics starts serving at a TCP address.
func ServeMetrics(addr string) (*MetricsServer, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	m := &MetricsServer{listener: listener, runs: make(map[string]*exportedRun)}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(m.gather), promhttp.HandlerOpts{}))
	m.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = m.server.Serve(listener) }() // ends with Close
	return m, nil
}

// URL returns where the metrics are.
func (m *MetricsServer) URL() string { return "http://" + m.listener.Addr().String() + "/metrics" }

// Close stops serving, and lets go of the runs' segments.
func (m *MetricsServer) Close() error {
	errs := []error{m.server.Close()}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, run := range m.runs {
		errs = append(errs, run.close())
	}
	clear(m.runs)
	return errors.Join(errs...)
}

func (m *MetricsServer) gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all prometheus.Gatherers
	for _, run := range m.runs {
		all = append(all, run.registry)
	}
	return all.Gather()
}

// export takes over seg, unless it fails.
func (m *MetricsServer) export(workload Workload, spec Spec, seg *shm.Segment) (err error) {
	env := &Env{Spec: spec, Mode: modeNamed(spec.Mode), Role: RoleObserver, Host: NoHost, Segment: seg}
	run := &exportedRun{env: env, registry: prometheus.NewRegistry()}
	if env.board, err = openBoard(seg, spec); err != nil {
		return err
	}
	if run.instance, err = workload.Open(env); err != nil {
		return errors.Join(err, env.close())
	}
	if err := run.register(); err != nil {
		return errors.Join(err, run.instance.Close(), env.close())
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.runs[spec.Mode]; old != nil {
		_ = old.close() // its run is over and reported
	}
	m.runs[spec.Mode] = run
	return nil
}

func (r *exportedRun) register() error {
	labels := prometheus.Labels{"workload": r.env.Spec.Workload, "mode": r.env.Spec.Mode}
	err := r.registry.Register(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name:        "wakebench_operations_total",
		Help:        "Operations completed in the mode's latest run, warm-up included.",
		ConstLabels: labels,
	}, func() float64 { return float64(r.env.board.totals().completed) }))
	if err != nil || r.env.set == nil {
		return err
	}
	sources := map[string]metrics.Source{"slots": r.env.set}
	if observed, ok := r.instance.(Observed); ok {
		maps.Copy(sources, observed.Primitives())
	}
	// The timing that this turns on ends with the segment.
	collector, err := metrics.New(metrics.Config{Sources: sources, Labels: labels})
	if err != nil {
		return err
	}
	return r.registry.Register(collector)
}

func (r *exportedRun) close() error {
	return errors.Join(r.instance.Close(), r.env.close(), r.env.Segment.Close())
}
