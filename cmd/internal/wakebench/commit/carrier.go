//go:build linux

package commit

import (
	"context"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/pipeline"
)

// A Carrier is a way to take requests to the leader and bring back its replies.
// It need not look into either: the workload writes and checks them. Requests
// have [RequestSize] bytes, and replies [ReplySize].
//
// A Carrier applies the spec's Timeout itself. The error for a request that
// times out matches [context.DeadlineExceeded].
type Carrier interface {
	// Size returns how many bytes of the segment the carrier needs. An error
	// refuses the spec.
	Size(spec wakebench.Spec) (int, error)
	// Open is called in every process, first in the leader's.
	Open(env *wakebench.Env) (Channel, error)
}

// A Channel is one process's end of a Carrier.
type Channel interface {
	// Caller makes the end of the client with the given index.
	Caller(client int) (Caller, error)
	// Server makes the leader's end.
	Server() (Server, error)
	Close() error
}

// An AsyncChannel is a Channel that can also run an asynchronous spec.
type AsyncChannel interface {
	Channel
	// Submitter makes the one end that all this process's clients share, in
	// place of their Callers.
	Submitter() (Submitter, error)
}

// A Caller is one client's end of a Channel.
type Caller interface {
	// Call sends request, blocks until its reply, and appends that to buf. It
	// keeps neither slice.
	Call(ctx context.Context, request, buf []byte) ([]byte, error)
	// Surplus reports whether the caller holds a reply that no call has
	// consumed. It is called once, after the leader has stopped.
	Surplus() bool
}

// A Submitter has many requests in flight, at most one for each client of its
// process. One goroutine uses it.
type Submitter interface {
	// Submit copies requests, and may hold them back until the next Reap. If there
	// is no room it may wait, or, while some request is in flight, take only the first
	// few; the rest are then offered again after a Reap. It returns how many it took.
	Submit(ctx context.Context, requests []Request) (int, error)
	// Reap blocks until a request is answered, and gives use all that are. They are
	// good until that returns.
	Reap(ctx context.Context, use func([]Completion)) error
	// Surplus is as in [Caller].
	Surplus() bool
}

// A Request is one that is submitted.
type Request = pipeline.Request

// A Completion is the outcome of the request that was submitted with its Tag.
type Completion = pipeline.Completion

// A Server is the leader's end of a Channel.
type Server interface {
	// Serve gives handle all the requests that are waiting, as one batch, again
	// and again, until ctx ends or handle fails. Unless it fails, handle has
	// replied to every request and released the batch.
	Serve(ctx context.Context, handle func(Batch) error) error
	// Describe is as in [wakebench.Leader], and may be called at any time.
	Describe(client int) string
}

// A Batch is one or more requests. The time that Reply and Release take is
// reported as the leader's cost.
type Batch interface {
	Len() int
	// Request's result is good until Release.
	Request(i int) []byte
	// Reply copies reply. It is called for each request in turn.
	Reply(i int, reply []byte) error
	// Release sends the replies.
	Release() error
}
