package pipeline

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

// A Client submits requests. It is safe for concurrent use, and meant to be shared: one
// for a process is woken most cheaply. Its submissions take turns at one lock, so a process that submits from
// dozens of processors at once may gain from several. Open another for a different timeout, for a stream of
// requests that is not to wait behind this one's, or for a second goroutine that reaps.
type Client struct {
	conn   *conn
	view   primitive.View[*core]
	onSlot bool
	pin    term
}

// A Request is one of those given to SubmitAll.
type Request struct {
	Tag  uint64
	Data []byte
}

// A Completion is the end of a request from Submit.
type Completion struct {
	Tag   uint64 // as given to Submit
	Reply []byte // empty if Err is not nil
	Err   error
}

// Connect returns a Client, whether or not there is a leader yet. It fails with
// [ErrTooManyClients], or [sema.ErrNoSlots]; those of a dead process do not count.
func (p *Pipeline) Connect(cfg ClientConfig) (*Client, error) {
	view := p.view.With(nil)
	conn, err := connect(view.Core, view.Handle, cfg)
	if err != nil {
		return nil, fmt.Errorf("pipeline: connect: %w", err)
	}
	return &Client{conn: conn, view: view}, nil
}

// With returns a view of c whose Call sleeps on slot, in that slot's way, and is woken by
// the leader itself. It is for the goroutine that owns the slot. Without one, a call needs
// no slot, and is much cheaper to wake.
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (c *Client) With(slot *sema.Slot) *Client {
	return &Client{c.conn, c.view.With(slot), slot != nil, c.pin}
}

// Call submits request, sleeps until the leader has released it, and appends the reply to
// buf. If the Client is full it first waits for room. With an error it returns buf as it was.
//
// If ctx ends, the timeout passes or the Client is closed before a leader has taken the
// request, that is withdrawn, and the error also matches [ErrNeverRan]. Later, it matches [ErrOutcomeUnknown].
// A request that has not been taken outlives any leader, and waits for the next, unless it is pinned.
func (c *Client) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	if err := c.conn.check(ctx, request); err != nil {
		return buf, err
	}
	if c.onSlot {
		return c.callOnSlot(ctx, request, buf)
	}
	w := c.conn.call(ctx, request, buf, noNote, c.pin)
	c.conn.Wait(ctx, w)
	return c.conn.recycle(w)
}

func (c *Client) callOnSlot(ctx context.Context, request, buf []byte) ([]byte, error) {
	var err error
	if refusal := c.view.Call(ctx, func(call park.Call) error {
		w := c.conn.call(ctx, request, buf, call.Index()+1, c.pin)
		c.conn.awaitOn(ctx, call, w)
		buf, err = c.conn.recycle(w)
		return nil
	}); refusal != nil {
		err = errs.NeverRan(refusal)
	}
	return buf, err
}

// Submit is Call without the wait for a reply. If it returns nil, Reap will return exactly
// one Completion with this tag. If not, the error matches [ErrNeverRan].
//
// It waits only while the Client is full, and ctx has no effect after that. A completion
// counts as in flight until it is reaped, so the goroutine that reaps must either keep
// within the limits of the Config or use TrySubmit.
func (c *Client) Submit(ctx context.Context, tag uint64, request []byte) error {
	if err := c.conn.check(ctx, request); err != nil {
		return err
	}
	if w := c.conn.submit(tag, request, true, c.pin); w != nil {
		return c.conn.awaitAdmission(ctx, w)
	}
	return nil
}

// TrySubmit is Submit, but fails with [ErrFull] in place of waiting. The next Reap then
// also returns once there is room for the request, even if it has no completion.
//
// Callers that wait for room cannot starve it. Once one of them has gone in or given up since ErrFull,
// that Reap returns too, and the next TrySubmit leaves a copy of its request in their line.
func (c *Client) TrySubmit(tag uint64, request []byte) error {
	if err := c.conn.check(context.Background(), request); err != nil {
		return err
	}
	if w := c.conn.submit(tag, request, false, c.pin); w != nil {
		return c.conn.awaitAdmission(context.Background(), w) // it is done
	}
	return nil
}

// SubmitAll is Submit for each request in turn, at a fraction of the cost: all that fit go in
// as one step. It returns how many it submitted, and if that is not all, the error of the next.
func (c *Client) SubmitAll(ctx context.Context, requests []Request) (int, error) {
	return c.conn.submitAll(ctx, requests, true, c.pin)
}

// TrySubmitAll is to TrySubmit as SubmitAll is to Submit.
func (c *Client) TrySubmitAll(requests []Request) (int, error) {
	return c.conn.submitAll(context.Background(), requests, false, c.pin)
}

// Reap returns the next completions, in order of release, and sleeps until there is one or,
// after [ErrFull], until there is room. It may leave all but the first thousand or so for later
// calls. They and their replies are good until the next Reap. A request that ends with no answer,
// as with [ErrLeaderGone] or [ErrTimeout], has no place in that order.
//
// Completions that are ready are returned even if ctx has ended or the Client is closed, so a
// context that has ended makes it a poll. While one Reap is under way, another fails with [sema.ErrBusy].
func (c *Client) Reap(ctx context.Context) ([]Completion, error) { return c.conn.reap(ctx) }

// ReapFunc is Reap, but passes the completions to use, and they are good only until that returns.
// So their replies can mostly stay in the Client's buffer. They are copied if that would leave no room
// there for one of Config.MaxReply, or if a Call has collected them first. If it fails, use is not called.
//
// use may do all that a goroutine may between two Reaps, within the same limits: see Submit. It may close
// the Client, whose place is then free once use has returned, but not the set or the segment.
func (c *Client) ReapFunc(ctx context.Context, use func([]Completion)) error {
	return c.conn.reapFunc(ctx, use)
}

// Close ends the requests in flight, and later calls, with [ErrClosed], and frees the
// Client's place. Closing again does nothing. Closing the set closes its Clients.
func (c *Client) Close() error {
	c.conn.close()
	return nil
}
