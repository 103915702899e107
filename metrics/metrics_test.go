package metrics

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func TestGroupReportsItsFollowersAndBatches(t *testing.T) {
	leading, finish := make(chan struct{}, 2), make(chan struct{})
	g := group.New(group.Config[int]{Run: func([]int) error {
		leading <- struct{}{}
		<-finish
		return nil
	}})
	page := export(t, g)
	var members sync.WaitGroup
	submit := func() { succeeds(t, g.Submit(t.Context(), 0)) }
	members.Go(submit)
	<-leading
	for range 5 {
		members.Go(submit)
	}
	page.await("waiters", 5)
	close(finish)
	members.Wait()
	page.shows(series{"waiters": 0, "group_size_count": 2, "group_size_sum": 6, `group_size_bucket{le="4"}`: 1})
}

func TestPipelineReportsItsLoadAndItsLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(pipeline.Config{MaxInFlight: 3})
		page := export(t, p)
		client, err := p.Connect(pipeline.ClientConfig{Timeout: time.Second})
		must(t, err)
		must(t, client.TrySubmit(0, make([]byte, 1)))
		time.Sleep(time.Minute)
		_, err = client.Reap(t.Context())
		must(t, errors.Join(err, client.TrySubmit(1, make([]byte, 10)), client.TrySubmit(2, make([]byte, 100))))
		if err := client.TrySubmit(3, nil); !errors.Is(err, pipeline.ErrFull) {
			t.Errorf("got %v, want ErrFull", err)
		}
		page.shows(series{
			"pipeline_clients": 1, "pipeline_has_leader": 0, "pipeline_requests_in_flight": 3, "pipeline_request_bytes": 111,
			"pipeline_timeouts_total": 1, "pipeline_space_waits_total": 1, "pipeline_batch_size_count": 0,
		})
		must(t, p.Lead(t.Context(), func(l *pipeline.Leader) error {
			batch, err := l.Take(t.Context())
			must(t, errors.Join(err, batch.Reply(0, make([]byte, 7)), batch.Release(nil)))
			page.shows(series{
				"pipeline_has_leader": 1, "pipeline_requests_in_flight": 0, "pipeline_request_bytes": 0, "pipeline_reply_bytes": 7,
				"pipeline_batch_size_count": 1, "pipeline_batch_size_sum": 2,
			})
			return client.Close()
		}))
		page.shows(series{"pipeline_clients": 0, "pipeline_has_leader": 0, "pipeline_reply_bytes": 0})
	})
}

func TestSemaphoreReportsItsWaitsFromItsZeroValue(t *testing.T) {
	var tokens sema.Semaphore
	page := export(t, &tokens)
	page.shows(series{"waiters": 0, "batch_size_sum": 0})
	const n = 128 // so that some are timed
	var waiters sync.WaitGroup
	for range n {
		waiters.Go(func() { succeeds(t, tokens.Wait(t.Context())) })
	}
	page.await("waiters", n)
	must(t, tokens.PostN(n))
	waiters.Wait()
	page.shows(series{"waiters": 0})
	if got := page.series(); got["batch_size_sum"] == 0 || got["wait_duration_seconds_count"] == 0 {
		t.Errorf("no wake was counted, or no wait timed: %v", got)
	}
}

func TestWeightedReportsItsPermitsAndWaiters(t *testing.T) {
	w := sema.NewWeighted(5)
	page := export(t, w)
	must(t, w.Acquire(t.Context(), 3))
	var waiter sync.WaitGroup
	waiter.Go(func() { succeeds(t, w.Acquire(t.Context(), 4)) })
	page.await("permit_waiters", 1)
	page.shows(series{"permits": 5, "permits_held": 3})
	w.Release(3)
	waiter.Wait()
	page.shows(series{"permits_held": 4, "permit_waiters": 0, "permit_waits_total": 1, "permits_reclaimed_total": 0})
}

func TestLockReportsEachModeApart(t *testing.T) {
	m := lock.New()
	page := export(t, m)
	must(t, errors.Join(m.RLock(t.Context()), m.RLock(t.Context())))
	var writer sync.WaitGroup
	writer.Go(func() { succeeds(t, m.Lock(t.Context())) })
	page.await("waiters", 1)
	m.RUnlock()
	m.RUnlock()
	writer.Wait()
	page.shows(series{
		`lock_acquisitions_total{lock="read"}`: 2, `lock_acquisitions_total{lock="write"}`: 1,
		`lock_blocks_total{lock="read"}`: 0, `lock_blocks_total{lock="write"}`: 1, "lock_repairs_total": 0,
	})
}

func TestBroadcastIsOneBatch(t *testing.T) {
	registry := cond.New()
	page := export(t, registry)
	broadcastTo(page, registry, 7)
	page.shows(series{"waiters": 0, "batch_size_count": 1, "batch_size_sum": 7})
}

// broadcastTo wakes n sleeping waiters. Out of 128, some are timed if any are.
func broadcastTo(p page, registry *cond.Registry, n int) {
	p.t.Helper()
	var sleepers sync.WaitGroup
	for range n {
		ticket, err := registry.Prepare()
		must(p.t, err)
		sleepers.Go(func() { succeeds(p.t, ticket.Wait(p.t.Context())) })
	}
	p.await("waiters", float64(n))
	registry.Broadcast()
	sleepers.Wait()
}

func TestTimingRunsOnlyWhileACollectorExists(t *testing.T) {
	registry := cond.New()
	bystander := export(t, untimed(registry))
	timed := func(want float64) {
		t.Helper()
		before := bystander.series()
		broadcastTo(bystander, registry, 128)
		after := bystander.series()
		for _, name := range []string{"flush_duration_seconds_count", "wait_duration_seconds_count"} {
			if got := min(after[name]-before[name], 1); got != want {
				t.Errorf("%s went from %v to %v", name, before[name], after[name])
			}
		}
	}
	timed(0)
	first, second := export(t, registry), export(t, registry)
	timed(1)
	first.collector.Close()
	second.text()
	first.collector.Close()
	timed(1)
	second.collector.Close()
	second.text()
	timed(0)
}

func TestArrayReportsItsLocks(t *testing.T) {
	array, err := procarray.New(procarray.Config{})
	if err != nil {
		t.Fatal(err)
	}
	proc, err := array.Join(t.Context())
	must(t, err)
	page := export(t, array)
	want := page.series()
	for range 3 {
		_, err := proc.ID(t.Context())
		must(t, errors.Join(err, proc.Snapshot(t.Context(), new(procarray.Snapshot)), proc.Commit(t.Context())))
	}
	for range 3 { // a snapshot takes no lock
		_, err := array.OldestXmin(t.Context())
		must(t, err)
	}
	for _, lock := range []string{"array_shared", "array_exclusive"} {
		want[`lock_acquisitions_total{lock="`+lock+`"}`] += 3
	}
	page.shows(want)
}

func TestPrimaryReportsEachLevel(t *testing.T) {
	ctx := t.Context()
	primary, err := syncrep.NewPrimary(syncrep.Config{Count: 1, Names: []string{"s1"}})
	must(t, err)
	standby, err := primary.Connect(ctx, "s1")
	must(t, err)
	standby.CaughtUp()
	for _, level := range []syncrep.Level{syncrep.Write, syncrep.Flush, syncrep.Apply, syncrep.Apply} {
		ticket, err := primary.Enqueue(ctx, level, 25)
		must(t, err)
		defer ticket.Cancel()
	}
	must(t, standby.Report(ctx, syncrep.Reply{Write: 30, Flush: 20, Apply: 10}))
	must(t, primary.Wait(ctx, syncrep.Flush, 20))
	export(t, primary).shows(series{
		`syncrep_queue_depth{level="write"}`: 0, `syncrep_released_position{level="write"}`: 30,
		`syncrep_queue_depth{level="flush"}`: 1, `syncrep_released_position{level="flush"}`: 20,
		`syncrep_queue_depth{level="apply"}`: 2, `syncrep_released_position{level="apply"}`: 10,
		`syncrep_fast_path_waits_total`: 1,
	})
}

func TestQueueReportsOneLevel(t *testing.T) {
	queue := syncrep.NewQueue()
	ticket, err := queue.Enqueue(t.Context(), 9)
	must(t, err)
	defer ticket.Cancel()
	must(t, queue.Advance(8))
	export(t, queue).shows(series{`syncrep_queue_depth{level="position"}`: 1, `syncrep_released_position{level="position"}`: 8})
}

func TestClosedSourceOrCollectorReportsNothing(t *testing.T) {
	set, err := sema.NewSet(sema.SetConfig{Slots: 1})
	must(t, err)
	queue, err := syncrep.OpenQueue(set, "queue")
	must(t, err)
	pages := []page{export(t, set), export(t, queue), export(t, everything)}
	for i, p := range pages {
		if p.text() == "" {
			t.Errorf("page %d is empty while open", i)
		}
	}
	must(t, set.Close())
	pages[2].collector.Close()
	for i, p := range pages {
		if text := p.text(); text != "" {
			t.Errorf("page %d still has:\n%s", i, text)
		}
	}
}

func TestCollectorsShareARegistry(t *testing.T) {
	p := page{t: t, registry: prometheus.NewPedanticRegistry()}
	register := func(source, shard string) error {
		return p.registry.Register(collect(t, Config{Sources: map[string]Source{source: everything}, Labels: prometheus.Labels{"shard": shard}}))
	}
	must(t, errors.Join(register("a", "1"), register("a", "2"), register("b\"\n}", "1")))
	p.shows(series{`peers{shard="1",source="a"}`: 22, `peers{shard="2",source="a"}`: 22, `peers{shard="1",source="b\"\n}"}`: 22})
	if register("a", "1") == nil {
		t.Error("the registry took the same series twice")
	}
}

func TestBadConfigNamesItsCause(t *testing.T) {
	good := map[string]Source{"s": everything}
	for cause, cfg := range map[string]Config{
		"no sources":             {},
		"has no name":            {Sources: map[string]Source{"": everything}},
		`"none" is nil`:          {Sources: map[string]Source{"none": nil}},
		`"set" is nil`:           {Sources: map[string]Source{"set": (*sema.Set)(nil)}},
		`"backend" is nil`:       {Sources: map[string]Source{"backend": Backend(nil)}},
		"not valid UTF-8":        {Sources: map[string]Source{"\xff": everything}},
		`"source" is the`:        {Sources: good, Labels: prometheus.Labels{"source": "x"}},
		`"level" is the`:         {Sources: good, Labels: prometheus.Labels{"level": "x"}},
		`"le" is the`:            {Sources: good, Labels: prometheus.Labels{"le": "x"}},
		"not a valid label name": {Sources: good, Labels: prometheus.Labels{"__x": "x"}},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}

// untimed reads a source without turning its timing on.
func untimed(s Source) Source {
	return observe.NewReporter(func() observe.Figures { return observe.Read(s) }, nil)
}

// succeeds is must for other goroutines.
func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}
