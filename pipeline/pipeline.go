// Package pipeline carries requests from many clients to one leader, and a reply to
// each, in one process or across many. It is the shape of a log writer, a Raft leader
// or a single-writer store.
//
// Requests and replies are bytes, and are copied, so a caller's buffer is its own
// again however a call returns. The leader takes all that is waiting as one [Batch],
// and releasing it costs one wake for each [Client], however many callers that has.
// A caller either sleeps in [Client.Call], or hands requests to [Client.Submit] and
// collects their replies in bulk from [Client.Reap], with no goroutine for each.
//
// A leader sees each Client's requests in the order of their submission, and each at
// most once. With ClientConfig.Retry, its successor sees those that it left unanswered. What a caller did before submitting happens before the leader takes the
// request, and what the leader did before the release happens before the caller
// hears of it.
//
// A request's error matches [ErrNeverRan] exactly if no leader has seen it or ever will.
// Any other error is the leader's, or matches [ErrOutcomeUnknown].
package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

var (
	// ErrOutcomeUnknown means that a leader may have taken the request, but its reply
	// did not arrive. The error also matches its cause. The request may still be running:
	// a retry through the same Client is taken after it, but one through another need not be.
	// It is the same error as group's.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
	// ErrNeverRan means that no leader has seen the request, or ever will, so it is safe to
	// send again. The error also matches its cause. No leader's error matches it, even one
	// that the leader had from a call of its own. It is the same error as group's.
	ErrNeverRan = errs.ErrNeverRan
	// ErrLeaderGone means that the leader that took the request has died, or has
	// stopped leading, without answering it; or that the one it was pinned to has.
	ErrLeaderGone = errs.New("pipeline: the leader is gone")
	// ErrDraining means that Drain has been called. A request's error then also matches ErrNeverRan.
	ErrDraining = errs.New("pipeline: draining")
	// ErrTimeout means that ClientConfig.Timeout has passed. It also matches
	// context.DeadlineExceeded.
	ErrTimeout = errs.Export(fmt.Errorf("pipeline: the client's timeout has passed (%w)", context.DeadlineExceeded))
	// ErrTooLarge means that a request is longer than Config.MaxRequest, or a reply
	// than Config.MaxReply.
	ErrTooLarge = errs.New("pipeline: too large")
	// ErrFull means that TrySubmit would have had to wait. It matches ErrNeverRan.
	ErrFull = errs.Export(errs.NeverRan(errors.New("pipeline: the client is full")))
	// ErrTooManyClients means that Config.MaxClients are connected.
	ErrTooManyClients = errs.New("pipeline: too many clients")
	// ErrClosed means that the Client, or the pipeline's set, was closed; or that a
	// Leader was used after Lead had returned.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that a Client's shared state was overwritten. Its place is not
	// used again, and other Clients carry on.
	ErrBroken = errs.ErrBroken
)

type reporter = observe.Reporter

// A Pipeline is where clients and leaders meet. It is safe for concurrent use, and has
// no goroutine of its own.
type Pipeline struct {
	reporter
	view primitive.View[*core]
	file *shm.Segment // if OpenFile opened it
}

// New returns a Pipeline for one process. It panics if cfg is one that Open refuses.
func New(cfg Config) *Pipeline {
	p, err := Open(primitive.Private(), "", cfg)
	if err != nil {
		panic(err)
	}
	return p
}

// Open returns the Pipeline called name on set, creating it if need be. An opener whose
// limits differ gets [shm.ErrMismatch]. Each Client takes one slot of the set, and so
// does each leader, even while it waits to lead. On a set in ordinary memory, every
// call makes a new Pipeline.
func Open(set *sema.Set, name string, cfg Config) (*Pipeline, error) {
	p := new(Pipeline)
	c, err := newCore(cfg)
	if err == nil {
		p.view, p.reporter, err = primitive.Open(set, name, c.cfg.kind(), c)
	}
	if errors.Is(err, errs.ErrMismatch) {
		err = fmt.Errorf("%w; every opener must give the same limits", err)
	}
	if err != nil {
		return nil, fmt.Errorf("pipeline: open %q: %w", name, err)
	}
	return p, nil
}

// Size returns the segment space that Open needs on a set with that many slots. It is
// at most about MaxClients * (2*Buffer + 96*MaxInFlight) + 9*slots, and 0 if Open would refuse cfg.
func Size(slots int, cfg Config) int {
	c, err := newCore(cfg)
	if err != nil {
		return 0
	}
	return primitive.Size(slots, c)
}

// With returns a view of p whose Lead, Serve and Drain sleep on slot, which is theirs until they
// return. Without one they borrow a slot from the set, and can fail with [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (p *Pipeline) With(slot *sema.Slot) *Pipeline {
	return &Pipeline{p.reporter, p.view.With(slot), p.file}
}
