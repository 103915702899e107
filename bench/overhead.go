//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/idle"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

func measureIdle(s *sheet) {
	share := cost("share of a core", func(v float64) string { return fmt.Sprintf("%.3f%%", 100*v) },
		func(s sample) float64 { return s.coreShare })
	busiest := contender{"the busiest process", func(ctx context.Context) (sample, error) {
		shares, err := idle.Measure(ctx, s.span(500*ms), s.span(3*time.Second))
		if err != nil {
			return sample{}, err
		}
		return sample{coreShare: slices.Max(shares)}, nil
	}}
	where := fmt.Sprintf("%d idle processes of %d waiters", idle.Procs, idle.WaitersPerProc)
	s.list(where, s.repeat(where, 3, busiest), share)
}

func measureMetrics(s *sheet) {
	spec := s.callSpec(crowd, brief)
	spec.Mode = doorbell
	scraped := contender{"scraped", func(ctx context.Context) (sample, error) { return runScraped(ctx, spec) }}
	s.show(s.runPairs(clientsOf(spec), scraped, byMode(spec, doorbell).called("no collector"), rate, utmost), rate)
}

// runScraped scrapes at intervals as long as the window, so one falls within it.
func runScraped(ctx context.Context, spec wakebench.Spec) (sample, error) {
	server, err := wakebench.ServeMetrics("127.0.0.1:0")
	if err != nil {
		return sample{}, err
	}
	finished, scraped := make(chan struct{}), make(chan error)
	go func() {
		for ticks := time.Tick(spec.Duration); ; {
			select {
			case <-finished:
				scraped <- nil
				return
			case <-ticks:
				if err := scrape(server.URL()); err != nil {
					scraped <- err
					return
				}
			}
		}
	}()
	s, err := runOnce(ctx, commitWorkload, spec, server)
	close(finished)
	return s, errors.Join(err, <-scraped, server.Close())
}

func scrape(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("scrape %s: %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
