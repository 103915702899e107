//go:build linux

package commit

import (
	"context"
	"errors"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

// Pipeline is the carrier of the routes call and async: a [pipeline.Pipeline]
// with one Client in each process.
type Pipeline struct{}

// maxBuffer bounds the requests of one process that are in the pipeline. Beyond it, they
// wait for room. Callers get the library's default, which stays in cache; async is told
// how many to keep in flight, and needs the room for them.
func maxBuffer(spec wakebench.Spec) int64 {
	if spec.Via == result.ViaAsync {
		return 32 << 20
	}
	return max(1<<20, int64(RequestSize(spec)))
}

func pipelineConfig(spec wakebench.Spec) pipeline.Config {
	inFlight, request := spec.ClientsPerHost(), RequestSize(spec)
	return pipeline.Config{
		MaxClients:  spec.Hosts(),
		MaxInFlight: inFlight,
		MaxRequest:  request,
		MaxReply:    ReplySize,
		// Two to spare, for what a ring loses where it wraps and where its ends meet.
		Buffer: int(min(int64(inFlight+2)*int64(request), maxBuffer(spec))),
	}
}

// pipelineSlots counts one for each Client, two for the leader, and one for
// each caller that sleeps as a thread.
func pipelineSlots(spec wakebench.Spec) int {
	if spec.BlocksThreads() {
		return spec.Hosts() + 2 + spec.Clients
	}
	return spec.Hosts() + 2
}

// Size implements [Carrier].
func (Pipeline) Size(spec wakebench.Spec) (int, error) {
	slots := pipelineSlots(spec)
	return sema.SetSize(slots) + pipeline.Size(slots, pipelineConfig(spec)), nil
}

// Open implements [Carrier].
func (Pipeline) Open(env *wakebench.Env) (_ Channel, err error) {
	c := &pipelineChannel{env: env}
	if c.set, err = env.OpenSet(pipelineSlots(env.Spec), wakebench.LeaderWakes); err != nil {
		return nil, err
	}
	if c.pipeline, err = pipeline.Open(c.set, "commit.pipeline", pipelineConfig(env.Spec)); err != nil {
		return nil, err
	}
	if env.Host != wakebench.NoHost {
		c.client, err = c.pipeline.Connect(pipeline.ClientConfig{Timeout: env.Spec.Timeout})
	}
	return c, err
}

type pipelineChannel struct {
	env      *wakebench.Env
	set      *sema.Set
	pipeline *pipeline.Pipeline
	client   *pipeline.Client // nil in a process without clients
}

func (c *pipelineChannel) Close() error {
	if c.client == nil {
		return nil
	}
	return c.client.Close()
}

// Primitives implements [wakebench.Observed].
func (c *pipelineChannel) Primitives() map[string]observe.Source {
	return map[string]observe.Source{"pipeline": c.pipeline}
}

func (c *pipelineChannel) Caller(int) (Caller, error) {
	if !c.env.Spec.BlocksThreads() {
		return sharedCaller{c.client}, nil
	}
	slot, err := c.set.Acquire(sema.Thread)
	if err != nil {
		return nil, err
	}
	return &threadCaller{c.client.With(slot), slot}, nil
}

// A sharedCaller owns nothing in which a reply could be left. A second one
// would go to a later call, which checks it.
type sharedCaller struct{ *pipeline.Client }

func (sharedCaller) Surplus() bool { return false }

type threadCaller struct {
	*pipeline.Client
	slot *sema.Slot
}

func (c *threadCaller) Surplus() bool { return c.slot.TryWait() }

func (c *pipelineChannel) Submitter() (Submitter, error) {
	return &pipelineSubmitter{client: c.client}, nil
}

type pipelineSubmitter struct {
	client   *pipeline.Client
	inFlight int
}

// Submit waits for room only if there is nothing to reap, since making room
// may take a Reap, and no other goroutine would call it.
func (s *pipelineSubmitter) Submit(ctx context.Context, tag uint64, request []byte) (bool, error) {
	err := s.client.TrySubmit(tag, request)
	if err != nil && errors.Is(err, pipeline.ErrFull) {
		if s.inFlight > 0 {
			return false, nil
		}
		err = s.client.Submit(ctx, tag, request)
	}
	s.inFlight++
	return err == nil, err
}

func (s *pipelineSubmitter) Reap(ctx context.Context) ([]Completion, error) {
	completions, err := s.client.Reap(ctx)
	s.inFlight -= len(completions)
	return completions, err
}

func (s *pipelineSubmitter) Surplus() bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // which makes Reap a poll
	completions, _ := s.client.Reap(ctx)
	return len(completions) > 0
}

func (c *pipelineChannel) Server() (Server, error) {
	slot, err := c.set.Acquire(leaderSleep(c.env))
	if err != nil {
		return nil, err
	}
	return pipelineServer{c.env, c.pipeline.With(slot)}, nil
}

type pipelineServer struct {
	env      *wakebench.Env
	pipeline *pipeline.Pipeline
}

func (s pipelineServer) Serve(ctx context.Context, handle func(Batch) error) error {
	return s.pipeline.Lead(ctx, func(l *pipeline.Leader) (err error) {
		for batch := new(pipelineBatch); ; {
			if batch.Batch, err = l.Take(ctx); err != nil {
				return err
			}
			if err := handle(batch); err != nil {
				s.env.Fail(err) // before the clients can complain that their leader is gone
				return err
			}
		}
	})
}

func (pipelineServer) Describe(int) string { return "" }

type pipelineBatch struct{ pipeline.Batch }

func (b *pipelineBatch) Release() error { return b.Batch.Release(nil) }
