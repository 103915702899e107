//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/pipeline"
)

func runWorker(ctx context.Context, opts options, requests *pipeline.Pipeline) error {
	client, err := requests.Connect(pipeline.ClientConfig{Timeout: opts.timeout, Retry: true})
	if err != nil {
		return err
	}
	defer client.Close()
	// The figures are in the segment, so any worker reports for the whole server.
	collector, err := metrics.New(metrics.Config{Sources: map[string]metrics.Source{"requests": requests}})
	if err != nil {
		return err
	}
	defer collector.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)

	mux := routes(client.Call)
	mux.Handle("GET /health", health(client))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return serveHTTP(ctx, opts, mux)
}

// serveHTTP serves until ctx ends, and then finishes the requests that it has.
// Closing an idle connection can cut off a request on its way, so each first has
// a while in which a response can tell its client to reconnect.
func serveHTTP(ctx context.Context, opts options, handler http.Handler) error {
	listener, err := net.FileListener(inheritedListener())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	var conns sync.WaitGroup
	server := &http.Server{
		ReadTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ctx.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				conns.Add(1)
			case http.StateClosed:
				conns.Done()
			}
		},
	}
	fmt.Print(ready)
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	time.AfterFunc(opts.linger(), func() { _ = server.Shutdown(context.Background()) })
	conns.Wait() // the parent bounds this
	return nil
}
