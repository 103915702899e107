//go:build linux

package wakebench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	testchild "github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	RunIfChild(solo{})
	testchild.Main()
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1") // for the children
	os.Exit(m.Run())
}

// solo is a clientless workload. It is ready once a helper has written to the
// segment; the variant tells the helper what to do.
type solo struct {
	env     *Env
	word    *atomic.Uint32
	counted *atomic.Uint64
}

func (solo) Traits() Traits         { return Traits{Name: "solo", Clientless: true} }
func (solo) Size(Spec) (int, error) { return 64, nil }

func (solo) Open(env *Env) (Instance, error) {
	words, err := shm.Slice[atomic.Uint32](env.Segment, "word", 1)
	if err != nil {
		return nil, err
	}
	return solo{env, &words[0], new(atomic.Uint64)}, nil
}

func (s solo) Help(ctx context.Context, env *Env, helper Helper) error {
	switch helper.Arg {
	case "fail":
		return errors.New("out of order")
	case "exit":
		os.Exit(3)
	}
	instance, err := s.Open(env)
	if err != nil {
		return err
	}
	<-ctx.Done()
	instance.(solo).word.Store(42)
	return ctx.Err()
}

func (solo) Client(context.Context, int) (Client, error) { return nil, errors.New("no clients") }
func (s solo) Lead(context.Context) (Leader, error)      { return s, nil }
func (solo) Close() error                                { return nil }
func (solo) Describe(int) string                         { return "" }
func (s solo) Counters() Counters                        { return Counters{"twice": 2 * s.counted.Load()} }

func (s solo) Ready(context.Context) error {
	helper, err := s.env.Spawn(Helper{Name: "helper", Arg: s.env.Spec.Variant, Attach: true})
	if err != nil {
		return err
	}
	helper.Stop()
	return helper.Wait()
}

func (s solo) Serve(ctx context.Context) error {
	for ; ctx.Err() == nil; Sleep(100 * time.Microsecond) {
		s.counted.Add(1)
		s.env.Count(1)
	}
	return ctx.Err()
}

func (s solo) Report(w Window, f *result.Figures) error {
	if w.Completed != s.counted.Load() {
		return fmt.Errorf("completed %d of %d", w.Completed, s.counted.Load())
	}
	f.GroupSizeMean, f.LeaderNSPerWaiter = float64(s.word.Load()), w.PerOp("twice")
	return nil
}

func runSolo(t *testing.T, variant string) (*result.File, error) {
	t.Helper()
	plan, err := NewPlan(solo{}, Options{
		Modes: []string{"doorbell-futex"}, Variants: []string{variant}, Runs: 1,
		Settings: Settings{Transactions: 200, Warmup: 50 * time.Millisecond, Watchdog: time.Minute},
	})
	if err != nil {
		t.Fatal(err)
	}
	results := result.NewFile("test")
	return results, plan.Run(t.Context(), Outputs{Results: results, Progress: io.Discard})
}

func TestClientlessWorkloadWithHelper(t *testing.T) {
	results, err := runSolo(t, "write")
	if err != nil {
		t.Fatal(err)
	}
	r := results.Results[0]
	if r.Clients != 0 || r.Backend != "runtime" || r.Completed < 200 || r.GroupSizeMean != 42 {
		t.Errorf("result: %+v", r)
	}
	if r.LeaderNSPerWaiter < 1.9 || r.LeaderNSPerWaiter > 2.1 {
		t.Errorf("a counter that rises by 2 for each operation rose by %v", r.LeaderNSPerWaiter)
	}
}

func TestFailedHelperIsNamed(t *testing.T) {
	for variant, want := range map[string]string{
		"fail": `helper \(pid \d+\): out of order`,
		"exit": `helper \(pid \d+\) died: exit status 3`,
	} {
		if _, err := runSolo(t, variant); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("error: %v\nwant: %s", err, want)
		}
	}
}

// countdown is a client that ends the run after so many operations.
type countdown struct {
	left  int
	phase *atomic.Uint32
}

func (c *countdown) SinceRelease(int64) (int64, bool) { return 1, true }
func (c *countdown) Close() error                     { return nil }

func (c *countdown) Do(ctx context.Context) error {
	if c.left--; c.left == 0 {
		c.phase.Store(phaseDrain)
	}
	if ctx.Done() == nil {
		return errors.New("the context cannot be cancelled")
	}
	return nil
}

func TestClientLoopAllocatesNothingPerOperation(t *testing.T) {
	const ops = 200_000
	b := board{phase: new(atomic.Uint32), tallies: make([]tally, 1)}
	b.phase.Store(phaseMeasure)
	env := &Env{board: b, fail: func(err error) { t.Error(err) }}
	p := &pool{env: env, clients: []Client{&countdown{ops, b.phase}}, sampler: newSampler(1)}

	p.launch(context.Background())

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p.start()
	p.wait()
	runtime.ReadMemStats(&after)

	if sum := b.totals(); sum.started != ops || sum.completed != ops || sum.measured != ops-1 {
		t.Errorf("totals: %+v", sum)
	}
	if n := after.Mallocs - before.Mallocs; n > 200 {
		t.Errorf("%d allocations in %d operations", n, ops)
	}
}
