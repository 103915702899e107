//go:build linux

package commit

import (
	"context"
	"errors"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// signalled runs the workload over a [Transport].
type signalled struct {
	*ledger
	link Link
}

func (s *signalled) Close() error { return errors.Join(s.link.Close(), s.close()) }

func (s *signalled) Lead(context.Context) (wakebench.Leader, error) {
	acks, err := s.link.Acknowledger()
	if err != nil {
		return nil, err
	}
	return &leader{s.ledger, func(ctx context.Context) error { return s.serve(ctx, acks) }, acks.Describe}, nil
}

func (s *signalled) serve(ctx context.Context, acks Acknowledger) (err error) {
	group := make([]uint32, 0, s.env.Spec.Clients)
	for {
		if group, err = acks.Take(ctx, group[:0]); err != nil {
			return err
		}
		if err := s.flush(group, nil); err != nil {
			return err
		}
		began := wakebench.Now()
		if err := acks.Acknowledge(group); err != nil {
			return err
		}
		s.released(began)
	}
}

func (s *signalled) Client(_ context.Context, index int) (wakebench.Client, error) {
	waiter, err := s.link.Waiter(index)
	if err != nil {
		return nil, err
	}
	return s.waitingClient(index, waiter), nil
}

// A waitingClient sends no request, and checks only its receipt.
type waitingClient struct {
	waiter  Waiter
	receipt *receipt
	ledger  *ledger
	commits uint64
	_       [24]byte // neighbours run on other cores
}

func (l *ledger) waitingClient(index int, waiter Waiter) *waitingClient {
	if l.env.Spec.Timeout > 0 {
		waiter = timedWaiter{waiter, l.env.Spec.Timeout}
	}
	return &waitingClient{waiter: waiter, receipt: &l.receipts[index], ledger: l}
}

func (c *waitingClient) Do(ctx context.Context) error {
	c.commits++
	if err := c.waiter.Commit(ctx); err != nil {
		return c.ledger.explain(uint32(c.commits), err)
	}
	if r := *c.receipt; r.flushed() != uint16(c.commits) {
		return r.mismatch(c.commits)
	}
	return nil
}

func (c *waitingClient) SinceRelease(now int64) (int64, bool) {
	return c.receipt.sinceRelease(now), true
}

func (c *waitingClient) Close() error {
	if c.waiter.Surplus() {
		return errSurplus
	}
	return nil
}

// A timedWaiter makes a context for each commit, since a Waiter has no other
// way to time out.
type timedWaiter struct {
	Waiter
	timeout time.Duration
}

func (w timedWaiter) Commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	return w.Waiter.Commit(ctx)
}
