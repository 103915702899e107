package main

// Each test puts a service in trouble, and checks what wakestat says and which alerts its exporter raises.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/alerttest"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/pipeline"
)

const outage = 7 * time.Minute

type incident struct {
	*alerttest.Recording
	*service
	t                *testing.T
	path             string
	server, exporter *child.Child
}

func newIncident(t *testing.T) *incident {
	t.Parallel()
	in := &incident{Recording: alerttest.New(t, "../..", ""), t: t, path: segmentPath(t)}
	in.service, in.server = joinService(t, in.path)
	in.export(wakestatRole)
	in.For(time.Minute, nil)
	return in
}

func (in *incident) export(role child.Role) {
	in.exporter = child.Start(in.t, role, child.Options{Args: []string{"--metrics-addr", "127.0.0.1:0", in.path}})
	in.URL = in.exporter.Said(`serving (\S+)\n`)
}

func (in *incident) connect(timeout time.Duration) *pipeline.Client {
	return must(in.requests.Connect(pipeline.ClientConfig{Timeout: timeout}))
}

func (in *incident) awaitSeries(name, source string, atLeast float64) {
	in.t.Helper()
	series := fmt.Sprintf("wakeup_%s{source=%q}", name, source)
	in.exporter.Await(series, func() bool { return in.Peek()[series] >= atLeast })
}

// awaitIdleLeader keeps a batch from lasting into the next step, which would count as fifteen seconds.
func (in *incident) awaitIdleLeader() {
	in.exporter.Await("an idle leader", func() bool {
		f := observe.Read(in.requests)
		return f.Pipeline.InFlight == 0 && len(f.Holds) == 1
	})
}

func (in *incident) says(patterns ...string) {
	in.t.Helper()
	matches(in.t, output(in.t, in.path), patterns...)
}

func TestHealthyServiceRaisesNothingIdleOrBusy(t *testing.T) {
	in := newIncident(t)
	startAs(t, serverRole, in.path) // a standby
	client := in.connect(child.Patience)
	go func() { _, _ = client.Reap(t.Context()) }()
	go func() { _ = in.flushed.Wait(t.Context(), 1) }()
	in.awaitSeries("primitive_waiters", "flushed", 3) // a follower in each process
	briefly(t.Context(), func(ctx context.Context) error { return in.flushed.Wait(ctx, 500) })
	in.For(outage, nil)
	in.For(outage, func() { in.poll(t.Context()) })
	in.For(outage, func() { in.work(t.Context(), client); in.awaitIdleLeader() })
	in.Raised()
	in.exporter.Await("an idle follower", func() bool { return observe.Read(in.flushed).Levels[0].Stalled > time.Second })
	in.says(`\A` + in.path + `: live`)
}

func TestRequestsThatAllTimeOutRaiseAnAlertHoweverFewTheyAre(t *testing.T) {
	in := newIncident(t)
	client := in.connect(10 * time.Millisecond)
	in.For(outage, func() {
		for err := error(nil); !errors.Is(err, pipeline.ErrOutcomeUnknown); in.awaitIdleLeader() { // it was taken, and timed out
			_, err = client.Call(t.Context(), []byte{tooSlowly}, nil)
		}
	})
	in.Raised("WakeupWaitsTimingOut")
}

func TestFullDiskHasASeriesAVerdictAndAnAlert(t *testing.T) {
	in := newIncident(t)
	client := in.connect(0)
	in.For(outage, func() {
		in.work(t.Context(), client) // most calls still succeed
		if _, err := client.Call(t.Context(), []byte{onAFullDisk}, nil); err == nil || in.commits.Submit(t.Context(), onAFullDisk) == nil {
			t.Fatal("a write has succeeded")
		}
		in.awaitIdleLeader()
	})
	in.Raised("WakeupPipelineFailing", "WakeupGroupFailing")
	in.awaitSeries("pipeline_failed_requests_total", "requests", 28)
	in.awaitSeries("group_failed_items_total", "commits", 28)
	const failing = `whose batches are failing with "write /dev/full: no space left on device", most recently .* ago\.$`
	in.says(`^No waiters on "requests", `+failing, `^No waiters on "commits", `+failing, `^  failed +28 so far$`)
}

func TestCallersOfAClientThatNobodyReapsAreCountedAndItIsNamed(t *testing.T) {
	in := newIncident(t)
	client := in.connect(0)
	for range 8 + 50 {
		go func() { _ = client.Submit(t.Context(), 0, []byte{quickly}) }()
	}
	in.awaitSeries("pipeline_blocked_callers", "requests", 50)
	in.awaitSeries("pipeline_unreaped_completions", "requests", 8)
	in.exporter.Await("the release", func() bool { return observe.Read(in.requests).Pipeline.InFlight == 0 })
	in.awaitSeries("hold_age_seconds", "requests", 1)
	in.For(outage, nil)
	in.Raised("WakeupHeldTooLong", "WakeupPipelineSaturated")
	in.says(
		fmt.Sprintf(`\A50 waiters on "requests", whose client in PID %d has 8 completions that nobody reaps, and has been full for \d+ s\.$`, os.Getpid()),
		`^  blocked +50 of them`, `^  unreaped +8 completions$`,
	)
}

func TestStoppedLeaderWhoseCallersRetryRaisesEachAlertOnce(t *testing.T) {
	in := newIncident(t)
	client, step := in.connect(0), 0
	in.server.Stop()
	call := func(ctx context.Context) error { _, err := client.Call(ctx, []byte{quickly}, nil); return err }
	briefly(t.Context(), call)
	in.awaitSeries("hold_age_seconds", "requests", 0.001)
	ctx, giveUp := context.WithCancel(t.Context())
	var ended chan error
	in.For(2*outage, func() { // one scrape in five finds a caller waiting
		switch step++; step % 5 {
		case 1:
			ended = make(chan error)
			go func() { ended <- call(ctx) }()
			in.awaitSeries("primitive_waiters", "requests", 1)
		case 2:
			giveUp()
			<-ended
			ctx, giveUp = context.WithCancel(t.Context())
		}
		for range 4 {
			briefly(t.Context(), call)
		}
	})
	giveUp()
	in.Raised("WakeupHeldTooLong", "WakeupPipelineStalled", "WakeupPipelineSaturated", "WakeupWaitsTimingOut", "WakeupWaitsCancelled", "WakeupPeerStopped")
	in.says(fmt.Sprintf(`\A.* on "requests", whose leader, PID %d, has taken nothing.* and is stopped\.\n\n`, in.server.PID()))
}

func TestCallersThatGiveUpOnALockRaiseAnAlertThoughNoScrapeFindsThemWaiting(t *testing.T) {
	in := newIncident(t)
	startAs(t, workerRole, in.path).Send("").Expect("locked")
	in.For(outage, func() {
		for before := observe.Read(in.set).Waits.TimedOutCalls; observe.Read(in.set).Waits.TimedOutCalls == before; {
			briefly(t.Context(), in.index.Lock) // which may be too late to wait at all
		}
	})
	in.Raised("WakeupWaitsTimingOut")
}

func TestCommitThatIsNeverFlushedRaisesAnAlert(t *testing.T) {
	in := newIncident(t)
	go func() { _ = in.flushed.Wait(t.Context(), 100) }()
	in.exporter.Await("the commit", func() bool { return observe.Read(in.flushed).Levels[0].Lag == 100 })
	in.For(outage, nil)
	in.Raised("WakeupQueueStalled")
}

func TestLostNameOutlastsARestartOfTheExporter(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"moved":   func(path string) error { return os.Rename(path, path+".old") },
		"replaced": func(path string) error {
			return errors.Join(os.Remove(path), os.WriteFile(path, []byte("hello"), 0o600))
		},
		"deleted with its directory": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			in := newIncident(t)
			check(lose(in.path))
			in.For(time.Minute, nil)
			in.exporter.Kill()
			in.For(30*time.Second, nil)
			in.export(wakestatRole)
			in.For(outage, nil)
			in.Raised("WakeupNameLost")
			link := segmentPath(t)
			check(os.Symlink(in.path, link))
			matches(t, output(t, link), `\AThe segment has lost its name`)
			in.says(`\AThe segment has lost its name`, `^`+in.path+`: live`, fmt.Sprintf(`^%d +wakestat\.test +alive`, in.server.PID()))
		})
	}
}

var strangerRole = child.Register("wakestat of another user", func() {
	const nobody = 65534
	check(syscall.Setuid(nobody))
	main()
})

func TestUserWhoCannotReachADeletedSegmentStillHearsThatItIsInUse(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	in := newIncident(t)
	check(os.Chmod(filepath.Dir(filepath.Dir(in.path)), 0o755))
	check(os.Remove(in.path))
	in.export(strangerRole)
	in.For(outage, nil)
	in.Raised("WakeupNameLost")
	child.Start(t, strangerRole, child.Options{Args: []string{in.path}}).Exits(1).Said("processes still use it")
}

func TestStoppedWorkerShowsThoughItHoldsNothing(t *testing.T) {
	in := newIncident(t)
	worker := startAs(t, workerRole, in.path)
	worker.Stop()
	in.For(outage, nil)
	in.Raised("WakeupPeerStopped")
	in.says(fmt.Sprintf(`\APID %d, "wakestat\.test", has been stopped.*\.$`, worker.PID()))
	worker.Await("a collector inside", func() bool { return observe.Read(in.set).Peers.Stopped == 1 })
}

func TestDeadAreNamedAndAreNotWaitersInTheTableOrTheExport(t *testing.T) {
	in := newIncident(t)
	worker := startAs(t, workerRole, in.path)
	worker.Kill()
	in.seg.Recover()
	in.awaitSeries("waiters", "slots_idle", 3)
	check(in.seg.Close())
	in.server.Kill()
	in.For(outage, nil)
	in.Raised("WakeupPeerDied", "WakeupSegmentStale")
	in.awaitSeries("peer_deaths_total", "slots_idle", 2)
	const when = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d, [^,]* ago`
	in.says(fmt.Sprintf(`^DIED +NAME +LAST RAN +NOTICED\n%d +wakestat\.test +.* +not yet\n%d +wakestat\.test +.* +%s$`, in.server.PID(), worker.PID(), when))
	if table := output(t, in.path); regexp.MustCompile(`waiters +\d`).MatchString(table) {
		t.Error(table)
	}
	for series, value := range in.Peek() {
		if value != 0 && regexp.MustCompile(`_(waiters|depth|lag){`).MatchString(series) {
			t.Error(series, value)
		}
	}
}
