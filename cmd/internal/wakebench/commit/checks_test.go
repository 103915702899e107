//go:build linux

package commit

import (
	"context"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// The checks are shown to work by giving them transports that break the rules.
var tested = Workload{Peers: map[string]Transport{
	"sound":              faulty{},
	"early":              faulty{waiter: func(w Waiter) Waiter { return impatient{w.(*slotWaiter)} }},
	"acknowledged-twice": faulty{acks: func(a Acknowledger) Acknowledger { return &echoAtEnd{a} }},
	"flushed-twice":      faulty{acks: func(a Acknowledger) Acknowledger { return &stutter{Acknowledger: a} }},
	"lost":               faulty{acks: func(a Acknowledger) Acknowledger { return &forgetful{Acknowledger: a} }},
	// This replaces a mode of the library's, one that needs a ring.
	"doorbell": faulty{acks: breakRing},
}, Carriers: faultyCarriers}

func TestMain(m *testing.M) {
	wakebench.RunIfChild(tested)
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1") // for the children
	os.Exit(m.Run())
}

type faulty struct {
	Slots
	Link
	waiter func(Waiter) Waiter
	acks   func(Acknowledger) Acknowledger
}

func (f faulty) Open(env *wakebench.Env) (_ Link, err error) {
	f.Link, err = f.Slots.Open(env)
	return f, err
}

func (f faulty) Waiter(client int) (Waiter, error) {
	w, err := f.Link.Waiter(client)
	if err == nil && f.waiter != nil {
		w = f.waiter(w)
	}
	return w, err
}

func (f faulty) Acknowledger() (Acknowledger, error) {
	a, err := f.Link.Acknowledger()
	if err == nil && f.acks != nil {
		a = f.acks(a)
	}
	return a, err
}

// impatient returns before the leader has even heard of the commit.
type impatient struct{ *slotWaiter }

func (impatient) Commit(context.Context) error { return nil }

// echoAtEnd repeats an acknowledgement when no later commit can absorb it.
type echoAtEnd struct{ Acknowledger }

func (e *echoAtEnd) Take(ctx context.Context, group []uint32) ([]uint32, error) {
	group, err := e.Acknowledger.Take(ctx, group)
	if err != nil {
		_ = e.Acknowledge([]uint32{2})
	}
	return group, err
}

// stutter has the very first commit flushed twice, but acknowledged once.
type stutter struct {
	Acknowledger
	done bool
}

func (s *stutter) Take(ctx context.Context, group []uint32) ([]uint32, error) {
	group, err := s.Acknowledger.Take(ctx, group)
	if err != nil || s.done {
		return group, err
	}
	return append(group, group[0]), nil
}

func (s *stutter) Acknowledge(group []uint32) error {
	if !s.done {
		s.done, group = true, group[:len(group)-1]
	}
	return s.Acknowledger.Acknowledge(group)
}

// forgetful loses one wake, the first, while the other clients carry on.
type forgetful struct {
	Acknowledger
	forgot bool
}

func (f *forgetful) Acknowledge(group []uint32) error {
	if !f.forgot {
		f.forgot, group = true, group[1:]
	}
	return f.Acknowledger.Acknowledge(group)
}

func breakRing(a Acknowledger) Acknowledger {
	hook.SetRingFaults(hook.RingFaults{Enter: func(int) (int, error) { return 0, unix.EIO }})
	return a
}

func options(mode string) wakebench.Options {
	return wakebench.Options{
		Modes: []string{mode}, Clients: []int{8}, Procs: []int{2}, Runs: 1,
		Settings: wakebench.Settings{Transactions: 100, Flush: 100 * time.Microsecond, Watchdog: time.Minute},
	}
}

func run(t *testing.T, mode string, watchdog time.Duration, rate float64) (*result.File, error) {
	t.Helper()
	opts := options(mode)
	opts.Watchdog, opts.Rate = watchdog, rate
	return runPlan(t, opts)
}

func runPlan(t *testing.T, opts wakebench.Options) (*result.File, error) {
	t.Helper()
	plan, err := wakebench.NewPlan(tested, opts)
	if err != nil {
		t.Fatal(err)
	}
	results := result.NewFile("test")
	return results, plan.Run(t.Context(), wakebench.Outputs{Results: results, Progress: io.Discard})
}

func TestSoundPeerPasses(t *testing.T) {
	results, err := run(t, "sound", time.Minute, 0)
	if err != nil {
		t.Fatal(err)
	}
	if r := results.Results[0]; r.Mode != "sound" || r.Completed < 100 || r.Started != r.Completed {
		t.Errorf("result: %+v", r)
	}
}

func TestChecksCanFail(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode     string
		watchdog time.Duration
		want     string
	}{
		{"early", time.Minute, `worker \d \(pid \d+\): client \d: early wake: commit 1 was acknowledged before its flush`},
		{"acknowledged-twice", time.Minute, `worker 0 \(pid \d+\): client 2: a commit was acknowledged more than once`},
		{"flushed-twice", time.Minute, `client \d: commit 1 was flushed more than once`},
		{"lost", 2 * time.Second, `(?s)watchdog: no progress.*leader \(pid \d+\): released .*client \d in worker \d \(pid \d+\), operation 1: its commit was flushed, but it has not woken`},
	} {
		t.Run(c.mode, func(t *testing.T) {
			results, err := run(t, c.mode, c.watchdog, 0)
			if err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
				t.Errorf("error: %v\nwant: %s", err, c.want)
			}
			if len(results.Results) > 0 {
				t.Error("a failed run was reported as a result")
			}
		})
	}
}

func TestFallbackIsNotPassedOffAsTheRing(t *testing.T) {
	testenv.Ring(t)
	if _, err := run(t, "doorbell", time.Minute, 0); err == nil || !strings.Contains(err.Error(), "the ring was given up") {
		t.Errorf("error: %v", err)
	}
}

func TestUnflushedCompletionFailsTheRun(t *testing.T) {
	if err := (&leader{ledger: &ledger{totals: new(totals)}}).Report(wakebench.Window{Completed: 1}, new(result.Figures)); err == nil {
		t.Error("a commit completed though none was flushed")
	}
}

// An open loop does not wait for each client's first commit, so here the loss
// stays hidden until the end.
func TestLostWakeIsCaughtByTheDrain(t *testing.T) {
	t.Parallel()
	const want = `(?s)1 of 8 clients are waiting.*step "drain" is unanswered by worker \d.*flushed, but it has not woken`
	if _, err := run(t, "lost", 2*time.Second, 2000); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
		t.Errorf("error: %v\nwant: %s", err, want)
	}
}
