//go:build linux

package commit

import (
	"cmp"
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
	return max(1<<20, int64(max(RequestSize(spec), ReplySize(spec))))
}

func pipelineConfig(spec wakebench.Spec) pipeline.Config {
	const spare = 40
	inFlight, request, reply := spec.ClientsPerHost(), RequestSize(spec), ReplySize(spec)
	return pipeline.Config{
		MaxClients:  spec.Hosts(),
		MaxInFlight: inFlight,
		MaxBatch:    spec.Hosts() * inFlight, // as on the other routes, and for the peers, a flush takes all that waits
		MaxRequest:  request,
		MaxReply:    reply,
		// Some to spare, for what a ring loses where it wraps, and for the room that ReapFunc leaves.
		Buffer: int(min(int64(inFlight+spare)*int64(max(request, reply)), maxBuffer(spec))),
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
func (s *pipelineSubmitter) Submit(ctx context.Context, requests []Request) (int, error) {
	n, err := s.client.TrySubmitAll(requests)
	if err != nil && errors.Is(err, pipeline.ErrFull) {
		if err = nil; s.inFlight+n == 0 {
			n, err = s.client.SubmitAll(ctx, requests[:1])
		}
	}
	s.inFlight += n
	return n, err
}

func (s *pipelineSubmitter) Reap(ctx context.Context, use func([]Completion)) error {
	return s.client.ReapFunc(ctx, func(completions []Completion) {
		s.inFlight -= len(completions)
		use(completions)
	})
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
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var batch pipelineBatch
	err := s.pipeline.Serve(ctx, func(b pipeline.Batch) error {
		batch.Batch = b
		err := handle(&batch)
		if err != nil {
			s.env.Fail(err) // before the clients can complain of it
			stop(err)
		}
		return err
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (pipelineServer) Describe(int) string { return "" }

type pipelineBatch struct{ pipeline.Batch }

func (b *pipelineBatch) Release() error { return b.Batch.Release(nil) }
