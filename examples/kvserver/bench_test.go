//go:build linux

package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"text/tabwriter"
	"time"
)

var (
	benchRounds  = flag.Int("rounds", 11, "the benchmark runs each workload this many times on each transport")
	benchTime    = flag.Duration("slice", 1500*time.Millisecond, "each run of the benchmark lasts this long")
	benchCallers = flag.Int("callers", 64, "the benchmark keeps this many HTTP connections busy")
	benchWorkers = flag.Int("http-workers", 4, "the benchmark's servers have this many workers")
)

const (
	benchKeys  = 1024
	benchValue = 100 // bytes
)

var workloads = []struct {
	name   string
	writes int // in 100 requests
}{{"reads", 0}, {"writes", 100}, {"10% writes", 10}}

type variant int

const (
	overPipeline variant = iota
	overSocket
)

// BenchmarkPipelineAgainstSocket measures whole servers, through HTTP on loopback. Each
// round has a new pair, which take turns to go first. A ratio is of two adjacent runs.
func BenchmarkPipelineAgainstSocket(b *testing.B) {
	if *benchRounds < 1 || *benchTime <= 0 || *benchCallers < 1 {
		b.Fatal("-rounds, -slice and -callers must be positive")
	}
	fmt.Printf("%d rounds of %v; %d callers, %d workers, %d CPUs; %d keys with %d bytes each, under %s\n",
		*benchRounds, *benchTime, *benchCallers, *benchWorkers, runtime.NumCPU(), benchKeys, benchValue, os.TempDir())
	type figures struct {
		rates  [2][]float64
		p99s   [2][]time.Duration
		ratios []float64
	}
	results := make([]figures, len(workloads))
	for round := range *benchRounds {
		servers := [2]*server{startFilled(b, overPipeline), startFilled(b, overSocket)}
		for w, workload := range workloads {
			f := &results[w]
			for turn := range servers {
				i := (round + turn) % len(servers)
				rate, p99 := measure(servers[i], workload.writes, *benchTime)
				f.rates[i], f.p99s[i] = append(f.rates[i], rate), append(f.p99s[i], p99)
			}
			f.ratios = append(f.ratios, f.rates[overPipeline][round]/f.rates[overSocket][round])
		}
		for _, s := range servers {
			s.stop()
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "medians\tpipeline req/s\tsocket req/s\tratio\tquartiles\trange\tpipeline p99\tsocket p99\t")
	for w, f := range results {
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.2f\t%.2f-%.2f\t%.2f-%.2f\t%v\t%v\t\n", workloads[w].name,
			quantile(f.rates[overPipeline], .5), quantile(f.rates[overSocket], .5),
			quantile(f.ratios, .5), quantile(f.ratios, .25), quantile(f.ratios, .75), quantile(f.ratios, 0), quantile(f.ratios, 1),
			quantile(f.p99s[overPipeline], .5).Round(10*time.Microsecond), quantile(f.p99s[overSocket], .5).Round(10*time.Microsecond))
	}
	must(b, table.Flush())
	b.ReportMetric(0, "ns/op") // which leaves it out
}

// quantile interpolates between the two nearest values.
func quantile[T float64 | time.Duration](values []T, q float64) T {
	sorted, rank := slices.Sorted(slices.Values(values)), q*float64(len(values)-1)
	low := int(rank)
	return sorted[low] + T((rank-float64(low))*float64(sorted[min(low+1, len(sorted)-1)]-sorted[low]))
}

// valueOf differs from key to key, so that a crossed reply shows.
func valueOf(key int) []byte { return fmt.Appendf(nil, "%0*d", benchValue, key) }

// startFilled starts a server, and writes every key.
func startFilled(t testing.TB, over variant) *server {
	t.Setenv(socketVariable, map[variant]string{overSocket: "1"}[over])
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", fmt.Sprint(*benchWorkers), "-timeout", patience.String())
	crowd(s, func(i int, c *caller) (err error) {
		for key := i; key < benchKeys && err == nil; key += *benchCallers {
			err = access(s, c, key, true)
		}
		return err
	})
	return s
}

func crowd(s *server, act func(i int, c *caller) error) {
	errs := make([]error, *benchCallers)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() {
			var c caller
			defer c.hangUp()
			errs[i] = act(i, &c)
		})
	}
	callers.Wait()
	must(s.t, cmp.Or(errs...))
}

func access(s *server, c *caller, key int, write bool) error {
	method, send, wantStatus, want := http.MethodGet, []byte(nil), http.StatusOK, valueOf(key)
	if write {
		method, send, wantStatus, want = http.MethodPut, want, http.StatusNoContent, nil
	}
	status, body, err := c.call(s.addr, method, fmt.Sprint(key), send)
	if err == nil && (status != wantStatus || !bytes.Equal(body, want)) {
		err = fmt.Errorf("%s %d: got %d %q", method, key, status, body)
	}
	return err
}

// measure has each caller make one request at a time, and at least one.
func measure(s *server, writes int, duration time.Duration) (perSecond float64, p99 time.Duration) {
	latencies, began := make([][]time.Duration, *benchCallers), time.Now()
	crowd(s, func(i int, c *caller) (err error) {
		for sent := time.Now(); err == nil && (latencies[i] == nil || sent.Sub(began) < duration); {
			err = access(s, c, rand.IntN(benchKeys), rand.IntN(100) < writes)
			now := time.Now()
			latencies[i], sent = append(latencies[i], now.Sub(sent)), now
		}
		return err
	})
	elapsed, all := time.Since(began), slices.Concat(latencies...)
	return float64(len(all)) / elapsed.Seconds(), quantile(all, .99)
}

func TestBenchmarksTransportsGiveEachCallerItsOwnReply(t *testing.T) {
	for _, over := range []variant{overPipeline, overSocket} {
		s := startFilled(t, over)
		measure(s, 10, 100*time.Millisecond)
		// Only the pipeline's workers have this page.
		s.expect(map[variant]int{overPipeline: http.StatusOK, overSocket: http.StatusNotFound}[over], "GET", "/health", "")
		s.stop()
	}
}
