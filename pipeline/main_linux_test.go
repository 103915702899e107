package pipeline_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestMain(m *testing.M) {
	peertest.Main()
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type world = settest.World[*pipeline.Pipeline]

// small fills up quickly.
var small = pipeline.Config{MaxClients: 3, MaxInFlight: 8, MaxRequest: 200, MaxReply: 200, Buffer: 256}

func opener(cfg pipeline.Config) func(*sema.Set) (*pipeline.Pipeline, error) {
	return func(set *sema.Set) (*pipeline.Pipeline, error) { return pipeline.Open(set, "pipeline", cfg) }
}

func open(t testing.TB, set *sema.Set, cfg pipeline.Config) *pipeline.Pipeline {
	t.Helper()
	p, err := opener(cfg)(set)
	settest.Check(t, err)
	return p
}

func connect(t testing.TB, p *pipeline.Pipeline, timeout time.Duration) *pipeline.Client {
	t.Helper()
	c, err := p.Connect(pipeline.ClientConfig{Timeout: timeout})
	settest.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func echo(batch pipeline.Batch) error {
	for i := range batch.Len() {
		if err := batch.Reply(i, batch.Request(i)); err != nil {
			return err
		}
	}
	return nil
}

// serve leads until the test ends.
func serve(t testing.TB, p *pipeline.Pipeline, handle func(pipeline.Batch) error) {
	ended := settest.Go(func() error { return p.Serve(t.Context(), handle) })
	t.Cleanup(func() { settest.Expect(t, ended, context.Canceled) })
}

// A leader is one whose every step the test takes.
type leader struct {
	*pipeline.Leader
	t      testing.TB
	leave  chan<- error // what its function is to return
	result <-chan error
}

// standBy delivers a leader once it leads.
func standBy(t testing.TB, p *pipeline.Pipeline) <-chan *leader {
	leading, leave, result := make(chan *leader, 1), make(chan error), make(chan error, 1)
	go func() {
		result <- p.Lead(t.Context(), func(l *pipeline.Leader) error {
			leading <- &leader{l, t, leave, result}
			select {
			case err := <-leave:
				return err
			case <-t.Context().Done():
				return t.Context().Err()
			}
		})
	}()
	return leading
}

func lead(t testing.TB, p *pipeline.Pipeline) *leader {
	t.Helper()
	return settest.Receive(t, standBy(t, p))
}

// take returns the next batch, which must be these requests.
func (l *leader) take(want ...string) pipeline.Batch {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), peertest.Patience)
	defer cancel()
	batch, err := l.Take(ctx)
	settest.Check(l.t, err)
	if got := requests(batch); !slices.Equal(got, want) {
		l.t.Fatalf("the batch is %q, want %q", got, want)
	}
	return batch
}

// echo answers the next batch, which must be these requests.
func (l *leader) echo(want ...string) {
	l.t.Helper()
	batch := l.take(want...)
	settest.Check(l.t, batch.Release(echo(batch)))
}

func requests(batch pipeline.Batch) (all []string) {
	for i := range batch.Len() {
		all = append(all, string(batch.Request(i)))
	}
	return all
}

type wrongReply struct{ got, want string }

func (e wrongReply) Error() string { return "the reply is " + e.got + ", want " + e.want }

// call delivers an error unless the reply is want.
func call(ctx context.Context, c *pipeline.Client, request, want string) <-chan error {
	return settest.Go(func() error {
		reply, err := c.Call(ctx, []byte(request), nil)
		if err == nil && string(reply) != want {
			return wrongReply{string(reply), want}
		}
		return err
	})
}

func figures(p *pipeline.Pipeline) *observe.Pipeline { return observe.Read(p).Pipeline }

// enter starts a call that expects its echo, and returns once that is in the lane or blocked.
func enter(ctx context.Context, t testing.TB, p *pipeline.Pipeline, c *pipeline.Client, request string) <-chan error {
	t.Helper()
	entered := func() uint64 { f := figures(p); return f.InFlight + f.SpaceWaits }
	before := entered()
	result := call(ctx, c, request, request)
	until(t, "the call to be entered", func() bool { return entered() > before })
	return result
}

func until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Microsecond) {
		if time.Since(start) > peertest.Patience {
			t.Fatal("waited in vain for", what)
		}
	}
}

func submit(t testing.TB, c *pipeline.Client, tag uint64, request string) {
	t.Helper()
	settest.Check(t, c.TrySubmit(tag, []byte(request)))
}

// reap returns the next n completions, with replies that last.
func reap(t testing.TB, c *pipeline.Client, n int) (all []pipeline.Completion) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), peertest.Patience)
	defer cancel()
	for len(all) < n {
		completions, err := c.Reap(ctx)
		settest.Check(t, err)
		for _, c := range completions {
			all = append(all, pipeline.Completion{Tag: c.Tag, Reply: slices.Clone(c.Reply), Err: c.Err})
		}
	}
	if len(all) != n {
		t.Fatalf("reaped %v, want %d", all, n)
	}
	return all
}

// eachWay runs test for each kind of set and each way in which a caller can sleep.
// client returns the view for one more caller.
func eachWay(t *testing.T, cfg pipeline.Config, test func(t *testing.T, w world, client func(*pipeline.Client) *pipeline.Client)) {
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		test(t, w, func(c *pipeline.Client) *pipeline.Client { return c })
	})
	for name, sleep := range map[string]sema.Sleep{"thread": sema.Thread, "goroutine": sema.Goroutine} {
		t.Run(name, func(t *testing.T) {
			settest.EachFixed(t, opener(cfg), func(t *testing.T, w world) {
				test(t, w, func(c *pipeline.Client) *pipeline.Client {
					slot, err := w.Set(1).Acquire(sleep)
					settest.Check(t, err)
					return c.With(slot)
				})
			})
		})
	}
}

// view is the type of eachWay's client.
type view = func(*pipeline.Client) *pipeline.Client

func neverRan(err, cause error) bool {
	return errors.Is(err, pipeline.ErrNeverRan) && errors.Is(err, cause) && !errors.Is(err, pipeline.ErrOutcomeUnknown)
}
