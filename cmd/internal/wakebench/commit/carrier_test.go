//go:build linux

package commit

import (
	"context"
	"encoding/binary"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// faultyCarriers are the pipeline, each with one rule broken.
var faultyCarriers = map[string]Carrier{
	"narrow":         tampered{room: 3},
	"self-answered":  tampered{selfAnswered: true},
	"sent-twice":     tampered{sentTwice: true},
	"reaped-twice":   tampered{reaped: func(cs []Completion) []Completion { return append(cs, cs[0]) }},
	"misdelivered":   tampered{reaped: func(cs []Completion) []Completion { cs[0].Tag ^= 4; return cs }},
	"reply-left":     tampered{surplus: true},
	"reply-lost":     tampered{lose: idOf(5, 1)},
	"body-damaged":   tampered{request: func(r []byte) []byte { r[len(r)/2]++; return r }},
	"body-cut":       tampered{request: func(r []byte) []byte { return r[:len(r)-1] }},
	"client-damaged": tampered{request: func(r []byte) []byte { r[1]++; return r }},
	"reply-swapped":  tampered{reply: func(b Batch, i int) []byte { return replyTo(b.Request(b.Len() - 1 - i)) }},
	"reply-echoed":   tampered{reply: func(b Batch, i int) []byte { return b.Request(i)[:idSize] }},
	"reply-empty":    tampered{reply: func(Batch, int) []byte { return nil }},
}

func replyTo(request []byte) []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(answer(request)))
}

// tampered is every end of a carrier. Each gets a copy.
type tampered struct {
	room         int  // for requests in flight
	selfAnswered bool // the right reply comes, but not from the leader
	sentTwice    bool
	surplus      bool
	lose         id
	request      func([]byte) []byte
	reply        func(Batch, int) []byte
	reaped       func([]Completion) []Completion

	Pipeline
	Channel
	caller    Caller
	submitter Submitter
	server    Server
	inFlight  int
	answered  []Completion
}

func (t tampered) Open(env *wakebench.Env) (_ Channel, err error) {
	t.Channel, err = t.Pipeline.Open(env)
	return t, err
}

func (t tampered) Caller(client int) (_ Caller, err error) {
	t.caller, err = t.Channel.Caller(client)
	return &t, err
}

func (t tampered) Submitter() (_ Submitter, err error) {
	t.submitter, err = t.Channel.(AsyncChannel).Submitter()
	return &t, err
}

func (t tampered) Server() (_ Server, err error) {
	t.server, err = t.Channel.Server()
	return &t, err
}

func (t *tampered) Surplus() bool       { return t.surplus }
func (t *tampered) Describe(int) string { return "" }

func (t *tampered) asSent(request []byte) []byte {
	if t.request == nil {
		return request
	}
	return t.request(slices.Clone(request))
}

func (t *tampered) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	if t.selfAnswered {
		return replyTo(request), nil
	}
	if t.sentTwice {
		_, _ = t.caller.Call(ctx, request, nil)
	}
	reply, err := t.caller.Call(ctx, t.asSent(request), buf)
	if id(binary.LittleEndian.Uint64(request)) == t.lose {
		<-ctx.Done()
	}
	return reply, err
}

func (t *tampered) Submit(ctx context.Context, requests []Request) (int, error) {
	for n, r := range requests {
		switch {
		case t.selfAnswered:
			t.answered = append(t.answered, Completion{Tag: r.Tag, Reply: replyTo(r.Data)})
			continue
		case t.room > 0 && t.inFlight == t.room:
			return n, nil
		case t.sentTwice:
			_, _ = t.submitter.Submit(ctx, requests[n:n+1])
			_ = t.submitter.Reap(ctx, func([]Completion) {})
			t.room = 1 // so that the next Reap finds only the second
		}
		if sent, err := t.submitter.Submit(ctx, []Request{{Tag: r.Tag, Data: t.asSent(r.Data)}}); sent == 0 {
			return n, err
		}
		t.inFlight++
	}
	return len(requests), nil
}

func (t *tampered) Reap(ctx context.Context, use func([]Completion)) error {
	if t.answered != nil {
		use(t.answered)
		return nil
	}
	return t.submitter.Reap(ctx, func(completions []Completion) {
		t.inFlight -= len(completions)
		completions = slices.DeleteFunc(slices.Clone(completions), func(c Completion) bool { return id(c.Tag) == t.lose })
		if t.reaped != nil {
			completions = t.reaped(completions)
		}
		use(completions)
	})
}

func (t *tampered) Serve(ctx context.Context, handle func(Batch) error) error {
	if t.reply == nil {
		return t.server.Serve(ctx, handle)
	}
	return t.server.Serve(ctx, func(b Batch) error { return handle(misreplied{b, t.reply}) })
}

type misreplied struct {
	Batch
	reply func(Batch, int) []byte
}

func (m misreplied) Reply(i int, _ []byte) error { return m.Batch.Reply(i, m.reply(m.Batch, i)) }

func TestCarrierChecksCanFail(t *testing.T) {
	t.Parallel()
	both, async := []string{result.ViaCall, result.ViaAsync}, []string{result.ViaAsync}
	for _, c := range []struct {
		mode    string
		vias    []string
		payload int
		want    string
	}{
		{"self-answered", both, 0, `worker \d \(pid \d+\): client \d: early wake: commit 1 was acknowledged before its flush`},
		{"sent-twice", both, 0, `client \d: commit 1 was flushed more than once`},
		{"reaped-twice", async, 0, `client \d: a commit was acknowledged more than once`},
		{"misdelivered", async, 0, `client \d: commit 1 was acknowledged to the wrong process`},
		{"reply-left", both, 0, `a commit was acknowledged more than once`},
		{"reply-lost", both, 0, `(?s)watchdog: no progress.*client 5 in worker 1 \(pid \d+\), operation 1: its commit was flushed, but it has not woken`},
		{"body-damaged", both, 100, `client \d: wrong reply: commit 1 got one that does not match its request`},
		{"body-cut", async, 100, `leader \(pid \d+\): a request has 99 bytes, not 100`},
		{"client-damaged", async, 0, `leader \(pid \d+\): a request names client 2\d\d, of 8`},
		{"reply-swapped", both, 0, `client \d: wrong reply: commit \d+ got one for client \d`},
		{"reply-echoed", async, 0, `wrong reply: commit 1 got one that does not match its request`},
		{"reply-empty", async, 0, `wrong reply: commit 1 got 0 bytes, not 8`},
	} {
		for _, via := range c.vias {
			t.Run(c.mode+"/"+via, func(t *testing.T) {
				t.Parallel()
				opts := options(c.mode)
				opts.Vias, opts.Payloads = []string{via}, []int{c.payload}
				if c.mode == "reply-lost" {
					opts.Watchdog = 2 * time.Second
				}
				results, err := runPlan(t, opts)
				if err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
					t.Errorf("error: %v\nwant: %s", err, c.want)
				}
				if len(results.Results) > 0 {
					t.Error("a failed run was reported as a result")
				}
			})
		}
	}
}

// The warm-up ends only once every client has had its turn.
func TestFullCarrierStarvesNoClient(t *testing.T) {
	opts := options("narrow")
	opts.Vias, opts.Clients = []string{result.ViaAsync}, []int{23}
	results, err := runPlan(t, opts)
	if err != nil {
		t.Fatal(err)
	}
	if r := results.Results[0]; r.Completed < 100 || r.GroupSizeMean > 2*3+1 {
		t.Errorf("result: %+v", r)
	}
}
