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

	"github.com/wakeup/wakeup/bench/internal/idle"
	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

func measureIdle(ctx context.Context, l *lab, s *sheet) error {
	// One run gives both figures.
	var typical series
	all, err := l.interleave(ctx, 3, contender{"the busiest process", func(ctx context.Context) (sample, error) {
		shares, err := idle.Measure(ctx, l.span(500*ms), l.span(3*time.Second))
		if err != nil {
			return sample{}, err
		}
		typical = series{"the median process", append(typical.runs, sample{coreShare: result.Median(shares)})}
		return sample{coreShare: slices.Max(shares)}, nil
	}})
	if err != nil {
		return err
	}
	share := figure{
		"share of a core",
		func(v float64) string { return fmt.Sprintf("%.3f%%", 100*v) },
		func(s sample) float64 { return s.coreShare },
	}
	t := s.table(fmt.Sprintf("%d processes of %d waiters", idle.Procs, idle.WaitersPerProc), share.name, "runs")
	for _, r := range []series{typical, all[0]} {
		t.row(r.name, share.format(r.median(share)), r.count())
	}
	s.wantValue("", all[0], share, under(0.001, share))
	return nil
}

func measureMetrics(ctx context.Context, l *lab, s *sheet) error {
	spec := l.commitSpec(crowd, time.Second)
	spec.Mode = doorbell
	all, err := l.interleave(ctx, 41, inMode(commitWorkload, spec, doorbell).called("no collector"),
		contender{"scraped every second", func(ctx context.Context) (sample, error) { return runScraped(ctx, spec) }})
	if err != nil {
		return err
	}
	s.compare(code(doorbell)+", "+counted(spec.Clients, "client"), all, all[0], commits, latencyP99, cpuTime)
	s.wantRatio("", all[1], all[0], commits, atLeast(0.97))
	return nil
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
