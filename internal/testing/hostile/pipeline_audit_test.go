//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

// A request is its sender's letter and a rising digit. A capital asks for a reply so
// long that a client has room for only one. A few of the others can be lent.
func replyTo(request string) string {
	if request < "a" {
		return strings.Repeat(request, 50)
	}
	return "re " + request
}

func smallPipeline(clients, inFlight int) pipeline.Config {
	return pipeline.Config{MaxClients: clients, MaxInFlight: inFlight, MaxRequest: 2, MaxReply: 128, Buffer: 144}
}

// piped is a pipeline that checks what its leaders see against what its callers hear.
type piped struct {
	*pipeline.Pipeline
	w       *world
	set     *sema.Set
	leading atomic.Bool

	mu            sync.Mutex
	ran, released []string
}

func newPiped(w *world, set *sema.Set, cfg pipeline.Config) *piped {
	return &piped{Pipeline: must(pipeline.Open(set, "pipeline", cfg)), w: w, set: set}
}

func (p *piped) connect() *pipeline.Client { return must(p.Connect(pipeline.ClientConfig{})) }

func (p *piped) onSlot(c *pipeline.Client, sleep sema.Sleep) *pipeline.Client {
	return c.With(must(p.set.Acquire(sleep)))
}

func (p *piped) repair() { observe.Core(p.Pipeline).(park.Protocol).Repair() }

func (p *piped) lead(ctx context.Context, lead func(*pipeline.Leader) error) error {
	return p.Lead(ctx, func(l *pipeline.Leader) error {
		p.w.require(!p.leading.Swap(true), "there is one leader at a time")
		defer p.leading.Store(false)
		return lead(l)
	})
}

func (p *piped) serve(ctx context.Context) error {
	return p.lead(ctx, func(l *pipeline.Leader) error { return p.answerAll(ctx, l) })
}

// serveLater is serve, but begins in the play.
func (p *piped) serveLater(ctx context.Context) error {
	p.w.scheduler.pause(atStart)
	return p.serve(ctx)
}

func (p *piped) answerAll(ctx context.Context, l *pipeline.Leader) error {
	for {
		batch, err := l.Take(ctx)
		if err != nil {
			return err
		}
		release := p.run(batch)
		p.w.yield()
		release()
	}
}

// serveInPlace is serve through Serve, which places its replies.
func (p *piped) serveInPlace(ctx context.Context) error {
	return p.Serve(ctx, func(batch pipeline.Batch) error {
		reply := p.record(batch)
		p.w.yield()
		reply()
		return nil
	})
}

// run records a batch as run, and returns the function that answers it.
func (p *piped) run(batch pipeline.Batch) (release func()) {
	reply := p.record(batch)
	return func() {
		reply()
		p.w.ok(batch.Release(nil))
	}
}

// record is run, but leaves out the release.
func (p *piped) record(batch pipeline.Batch) (reply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var requests []string
	for i := range batch.Len() {
		request := string(batch.Request(i))
		overtaken := slices.ContainsFunc(p.ran, func(ran string) bool { return ran[0] == request[0] && ran >= request })
		p.w.require(!overtaken, "each request runs once, and in order")
		requests, p.ran = append(requests, request), append(p.ran, request)
	}
	return func() {
		for i, request := range requests {
			p.w.require(string(batch.Request(i)) == request, "a request is unchanged until its release")
			p.w.ok(batch.Reply(i, []byte(replyTo(request))))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.released = append(p.released, requests...)
	}
}

// heard checks how a request has ended.
func (p *piped) heard(request string, reply []byte, err error, allowed ...error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.w.ok(err, allowed...):
		p.w.require(slices.Contains(p.released, request), "a success follows a release")
		p.w.require(string(reply) == replyTo(request), "a reply is its request's")
	case !errors.Is(err, pipeline.ErrOutcomeUnknown):
		p.w.require(errors.Is(err, pipeline.ErrNeverRan), "a request that was withdrawn says so")
		p.w.finally(func() { p.w.require(!slices.Contains(p.ran, request), "a withdrawn request never runs") })
	}
}

func (p *piped) call(ctx context.Context, c *pipeline.Client, request string, allowed ...error) {
	reply, err := c.Call(ctx, []byte(request), nil)
	p.heard(request, reply, err, allowed...)
}

// caller makes calls that must succeed.
func (p *piped) caller(c *pipeline.Client, requests ...string) func() {
	return func() {
		for _, request := range requests {
			p.call(forever, c, request)
		}
	}
}

func (p *piped) submit(c *pipeline.Client, requests ...string) {
	for _, request := range requests {
		p.w.ok(c.Submit(forever, tagOf(request), []byte(request)))
	}
}

func (p *piped) submitAll(c *pipeline.Client, requests ...string) {
	var all []pipeline.Request
	for _, request := range requests {
		all = append(all, pipeline.Request{Tag: tagOf(request), Data: []byte(request)})
	}
	p.w.require(must(c.SubmitAll(forever, all)) == len(all), "all are submitted")
}

func tagOf(request string) uint64 { return uint64(request[0])<<8 | uint64(request[1]) }

func requestOf(tag uint64) string { return string([]byte{byte(tag >> 8), byte(tag)}) }

// reaper reaps exactly n completions.
func (p *piped) reaper(c *pipeline.Client, n int, allowed ...error) func() {
	return p.reapWith(func(use func([]pipeline.Completion)) { use(must(c.Reap(forever))) }, n, allowed)
}

// borrower is reaper through ReapFunc, and lets others run before it reads its replies.
func (p *piped) borrower(c *pipeline.Client, n int, allowed ...error) func() {
	return p.reapWith(func(use func([]pipeline.Completion)) {
		p.w.ok(c.ReapFunc(forever, func(completions []pipeline.Completion) { p.w.yield(); use(completions) }))
	}, n, allowed)
}

func (p *piped) reapWith(reap func(use func([]pipeline.Completion)), n int, allowed []error) func() {
	return func() {
		for tags := []uint64(nil); len(tags) < n; {
			reap(func(completions []pipeline.Completion) {
				for _, done := range completions {
					p.w.require(!slices.Contains(tags, done.Tag) && len(tags) < n, "each request completes once")
					tags = append(tags, done.Tag)
					p.heard(requestOf(done.Tag), done.Reply, done.Err, allowed...)
				}
			})
		}
	}
}

// holdBatch has a new leader take what is waiting before the play begins. In the play it
// releases that, and goes on to rest.
func (p *piped) holdBatch(rest func(context.Context, *pipeline.Leader) error) {
	p.w.server("leader", func(ctx context.Context) error {
		return p.lead(ctx, func(l *pipeline.Leader) error {
			release := p.run(must(l.Take(ctx)))
			p.w.scheduler.pause(atStart)
			release()
			return rest(ctx, l)
		})
	})
}

// dieLeading leaves the pipeline as a leader does that is killed with a batch open: its
// goroutine ends before it has finished a request, and so only gives up its slot.
func (p *piped) dieLeading(meanwhile func()) {
	p.dieAt("pipeline.finish.next", func(l *pipeline.Leader) { p.run(must(l.Take(forever))) }, meanwhile)
}

// dieAt has a leader do some work, wait for meanwhile, and end at a point as it leaves.
func (p *piped) dieAt(point string, work func(*pipeline.Leader), meanwhile func()) {
	fatal := make(chan struct{})
	go func() {
		_ = p.lead(forever, func(l *pipeline.Leader) error {
			work(l)
			<-fatal
			return nil
		})
	}()
	synctest.Wait()
	meanwhile()
	p.w.scheduler.exitPoint = point
	close(fatal)
	synctest.Wait()
	p.w.scheduler.exitPoint = ""
}
