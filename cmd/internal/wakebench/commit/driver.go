//go:build linux

package commit

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// A driver submits and reaps the commits of all the clients of one process. A
// request's tag is its id.
type driver struct {
	*ledger
	author
	submitter Submitter
	first     uint32   // index of the process's first client
	acked     []uint32 // how many commits of each client, from first

	// unsent is a ring of the clients whose requests found no room. They go
	// first, so that a full carrier starves none.
	unsent       []uint32
	head, queued int
}

// Driver implements [wakebench.Driven].
func (c *carried) Driver() (wakebench.Driver, error) {
	channel, ok := c.channel.(AsyncChannel)
	if !ok {
		return nil, fmt.Errorf("mode %s cannot submit without waiting", c.env.Mode.Name)
	}
	submitter, err := channel.Submitter()
	if err != nil {
		return nil, err
	}
	first, end := c.env.Spec.ClientRange(c.env.Host)
	return &driver{
		ledger: c.ledger, author: newAuthor(RequestSize(c.env.Spec), uint32(first)), submitter: submitter,
		first: uint32(first), acked: make([]uint32, end-first), unsent: make([]uint32, end-first),
	}, nil
}

func (d *driver) Start(ctx context.Context, clients []uint32) error {
	if d.queued == 0 {
		sent, err := d.submit(ctx, clients)
		if err != nil {
			return err
		}
		clients = clients[sent:]
	}
	tail := (d.head + d.queued) % len(d.unsent)
	copy(d.unsent, clients[copy(d.unsent[tail:], clients):])
	d.queued += len(clients)
	return nil
}

// submit returns how many of the clients' requests there was room for.
func (d *driver) submit(ctx context.Context, clients []uint32) (int, error) {
	for n, client := range clients {
		i := idOf(client, d.acked[client-d.first]+1)
		if ok, err := d.submitter.Submit(ctx, uint64(i), d.write(i)); err != nil {
			return n, fmt.Errorf("client %d: %w", client, d.explain(i.commit(), err))
		} else if !ok {
			return n, nil
		}
	}
	return len(clients), nil
}

func (d *driver) submitUnsent(ctx context.Context) error {
	for d.queued > 0 {
		run := d.unsent[d.head:min(d.head+d.queued, len(d.unsent))]
		sent, err := d.submit(ctx, run)
		d.head, d.queued = (d.head+sent)%len(d.unsent), d.queued-sent
		if sent < len(run) {
			return err
		}
	}
	return nil
}

func (d *driver) Reap(ctx context.Context, done []uint32) ([]uint32, error) {
	if err := d.submitUnsent(ctx); err != nil {
		return nil, err
	}
	completions, err := d.submitter.Reap(ctx)
	if err != nil {
		return nil, err
	}
	for n := range completions {
		c := &completions[n]
		client := id(c.Tag).client()
		if err := d.accept(c); err != nil {
			return nil, fmt.Errorf("client %d: %w", client, err)
		}
		done = append(done, client)
	}
	return done, nil
}

func (d *driver) accept(c *Completion) error {
	i := id(c.Tag)
	own := uint(i.client() - d.first)
	switch {
	case own >= uint(len(d.acked)):
		return fmt.Errorf("commit %d was acknowledged to the wrong process", i.commit())
	case c.Err != nil:
		return d.explain(i.commit(), c.Err)
	case i.commit() != d.acked[own]+1:
		return errSurplus
	}
	d.acked[own]++
	return d.check(i, d.receipts[i.client()], c.Reply)
}

func (d *driver) SinceRelease(client uint32, now int64) (int64, bool) {
	return d.receipts[client].sinceRelease(now), true
}

func (d *driver) Close() error {
	if d.submitter.Surplus() {
		return errSurplus
	}
	return nil
}
