//go:build linux

package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/pipeline"
)

// runWorker serves HTTP until ctx ends, and then finishes the requests it has.
func runWorker(ctx context.Context, opts options) error {
	shared, err := attach(opts)
	if err != nil {
		return err
	}
	defer shared.Close()
	client, err := shared.requests.Connect(pipeline.ClientConfig{Timeout: opts.timeout})
	if err != nil {
		return err
	}
	defer client.Close()

	// The figures are in the segment, so any worker reports for the whole server.
	// The set is "idle" to the alert rules, since the writer sleeps there for want of work.
	collector, err := metrics.New(metrics.Config{
		Sources: map[string]metrics.Source{"requests": shared.requests, "slots_idle": shared.set},
	})
	if err != nil {
		return err
	}
	defer collector.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)

	mux := http.NewServeMux()
	mux.Handle("GET /kv/{key...}", handler{client, opGet})
	mux.Handle("PUT /kv/{key...}", handler{client, opPut})
	mux.Handle("DELETE /kv/{key...}", handler{client, opDelete})
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	file := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(file)
	file.Close()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background()) // the parent bounds the wait
	}
}
