package metrics

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// everything has every figure, no two alike.
var everything = observe.NewReporter(func() observe.Figures {
	histogram := func(values ...uint64) (h observe.Histogram) {
		var recorder observe.Recorder
		for _, value := range values {
			recorder.Record(value)
		}
		recorder.AddTo(&h)
		return h
	}
	live := map[segment.Process]wake.Status{35: {Kind: wake.Futex, Reason: wake.ReasonDenied}}
	for p := range segment.Process(34) {
		live[p] = wake.Status{Kind: wake.Ring + wake.Kind(p%2)}
	}
	groups := histogram(1, 2, 3, 4, 5, 1<<16, 1<<16+1)
	return observe.Figures{
		Kind: kind.Kind{Family: kind.Lock}, Capacity: 41, Taken: 42,
		Waiters: map[segment.Process]int{1: 40, 2: 7}, Broken: "why", Closed: "why", SlotWanted: new(true), Oldest: &observe.Transaction{Age: 49 * time.Second},
		Holds: []observe.Hold{{Role: observe.Leader, Age: time.Hour}, {Role: observe.Batch, Age: 48 * time.Second}, {Role: observe.Inside}},
		Kernel: &observe.Kernel{
			Stats:     wake.Stats{Flushes: 11, RingWakes: 12, RingCalls: 13, FutexWakes: 14, FutexCalls: 15, ShortSubmits: 16},
			Live:      live,
			Fallbacks: map[wake.Reason]uint64{wake.ReasonDenied: 19},
		},
		Waits: &observe.Waits{
			Asleep: 20, Cancelled: 50, TimedOut: 51, CancelledCalls: 58, TimedOutCalls: 59, BatchSizes: histogram(21), FlushNanos: histogram(1, 256, 257), WaitNanos: histogram(1e9, 3600e9),
		},
		Peers:      &observe.Peers{Attached: 22, Stopped: 60, Deaths: 23, NameLost: true},
		GroupSizes: &groups,
		Permits:    &observe.Permits{Waiters: 43, Waits: 44, Reclaimed: 45},
		Failures:   &observe.Failures{Items: 61, Batches: 62},
		Repairs:    new(uint64(46)),
		Pipeline: &observe.Pipeline{
			InFlight: 29, RequestBytes: 30, ReplyBytes: 31, BatchSizes: histogram(32), SpaceWaits: 33, Timeouts: 34, HasLeader: true,
			Draining: true, Standbys: 52, Terms: 53, Retries: 54, Refusals: 55, EarlyAnswers: 56, CappedBatches: 57,
			Blocked: 63, Unreaped: 64, Requests: 65, Cancellations: 66, BatchNanos: histogram(67e9),
		},
		Locks:         []observe.Lock{{Name: "write", Acquired: 24, Blocked: 25}},
		Levels:        []observe.Level{{Name: "flush", Depth: 26, Released: 27, Lag: 68}},
		WatermarkHits: 28,
	}
}, nil)

func TestEachFigureHasItsSeries(t *testing.T) {
	export(t, everything).shows(series{
		`kernel_flushes_total`:                           11,
		`kernel_wakes_total{backend="io_uring"}`:         12,
		`wake_syscalls_total{backend="io_uring"}`:        13,
		`kernel_wakes_total{backend="futex"}`:            14,
		`wake_syscalls_total{backend="futex"}`:           15,
		`short_submits_total`:                            16,
		`backend_processes{backend="io_uring"}`:          17,
		`backend_processes{backend="futex"}`:             18,
		`backend_fallbacks_total{reason="denied"}`:       19,
		`backend_fallen_back_processes{reason="denied"}`: 1,
		`primitive_waiters`:                              47,
		`hold_age_seconds`:                               48,
		`oldest_transaction_age_seconds`:                 49,
		`waits_cancelled_total`:                          50,
		`waits_timed_out_total`:                          51,
		`broken`:                                         1,
		`segment_name_lost`:                              1,
		`waiters`:                                        20,
		`batch_size_sum`:                                 21,
		`permits`:                                        41,
		`permits_held`:                                   42,
		`permit_waiters`:                                 43,
		`permit_waits_total`:                             44,
		`permits_reclaimed_total`:                        45,
		`lock_repairs_total`:                             46,
		`peers`:                                          22,
		`peer_deaths_total`:                              23,
		`lock_acquisitions_total{lock="write"}`:          24,
		`lock_blocks_total{lock="write"}`:                25,
		`syncrep_queue_depth{level="flush"}`:             26,
		`syncrep_released_position{level="flush"}`:       27,
		`syncrep_fast_path_waits_total`:                  28,
		`pipeline_requests_in_flight`:                    29,
		`pipeline_request_bytes`:                         30,
		`pipeline_reply_bytes`:                           31,
		`pipeline_batch_size_sum`:                        32,
		`pipeline_space_waits_total`:                     33,
		`pipeline_timeouts_total`:                        34,
		`pipeline_clients`:                               42,
		`pipeline_draining`:                              1,
		`pipeline_standbys`:                              52,
		`pipeline_leaders_total`:                         53,
		`pipeline_retries_total`:                         54,
		`pipeline_drain_refusals_total`:                  55,
		`pipeline_early_answers_total`:                   56,
		`pipeline_capped_batches_total`:                  57,
		`slots`:                                          41,
		`slots_taken`:                                    42,
		`slots_exhausted`:                                1,
		`calls_cancelled_total`:                          58,
		`calls_timed_out_total`:                          59,
		`peers_stopped`:                                  60,
		`pipeline_failed_requests_total`:                 61,
		`pipeline_failed_batches_total`:                  62,
		`group_failed_items_total`:                       61,
		`group_failed_batches_total`:                     62,
		`pipeline_blocked_callers`:                       63,
		`pipeline_unreaped_completions`:                  64,
		`pipeline_requests_total`:                        65,
		`pipeline_cancellations_total`:                   66,
		`pipeline_batch_duration_seconds_sum`:            67,
		`syncrep_lag{level="flush"}`:                     68,
		`syncrep_closed`:                                 1,
		`pipeline_has_leader`:                            1,
	})
}

func TestBucketsIncludeTheirBoundsAndTimesAreSeconds(t *testing.T) {
	export(t, everything).shows(series{
		`group_size_bucket{le="1"}`:     1,
		`group_size_bucket{le="4"}`:     4,
		`group_size_bucket{le="65536"}`: 6,
		`group_size_bucket{le="+Inf"}`:  7,

		`flush_duration_seconds_bucket{le="2.56e-07"}`: 2,
		`flush_duration_seconds_bucket{le="5.12e-07"}`: 3,

		`wait_duration_seconds_bucket{le="0.536870912"}`:  0,
		`wait_duration_seconds_bucket{le="1.073741824"}`:  1,
		`wait_duration_seconds_bucket{le="68.719476736"}`: 1,
		`wait_duration_seconds_count`:                     2,
		`wait_duration_seconds_sum`:                       3601,
	})
}

func TestEveryReasonHasASeriesBeforeItHappens(t *testing.T) {
	page := export(t, everything)
	for reason := wake.ReasonNone + 1; reason.String() != "unknown"; reason++ {
		if reason != wake.ReasonDenied {
			page.shows(series{`backend_fallbacks_total{reason="` + reason.String() + `"}`: 0})
		}
	}
}

// series holds values by name and labels, less "wakeup_" and the label source="s".
type series map[string]float64

// A page is what a registry serves.
type page struct {
	t         *testing.T
	registry  *prometheus.Registry
	collector *Collector
}

func export(t *testing.T, source Source) page {
	t.Helper()
	p := page{t, prometheus.NewPedanticRegistry(), collect(t, Config{Sources: map[string]Source{"s": source}})}
	must(t, p.registry.Register(p.collector))
	return p
}

func collect(t *testing.T, cfg Config) *Collector {
	t.Helper()
	c, err := New(cfg)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func (p page) text() string {
	p.t.Helper()
	response := httptest.NewRecorder()
	promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code != http.StatusOK {
		p.t.Fatal(response.Body)
	}
	return response.Body.String()
}

func (p page) series() series {
	p.t.Helper()
	all := series{}
	shorten := strings.NewReplacer(`{source="s"}`, "", `source="s",`, "", `,source="s"`, "")
	for line := range strings.SplitSeq(p.text(), "\n") {
		if line, ok := strings.CutPrefix(line, "wakeup_"); ok {
			space := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(line[space+1:], 64)
			must(p.t, err)
			all[shorten.Replace(line[:space])] = value
		}
	}
	return all
}

func (p page) shows(want series) {
	p.t.Helper()
	all := p.series()
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			p.t.Errorf("%s = %v (present: %v), want %v", name, got, ok, value)
		}
	}
}

// await is for gauges: nothing else announces that a waiter has gone to sleep.
func (p page) await(name string, value float64) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); p.series()[name] != value; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s = %v, and never became %v", name, p.series()[name], value)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
