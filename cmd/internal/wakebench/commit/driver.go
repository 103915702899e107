//go:build linux

package commit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// A driver submits and reaps the commits of all the clients of one process. A
// request's tag is its id.
type driver struct {
	*carried
	author
	submitter Submitter
	requests  []Request          // for one Submit, each with a buffer of its own
	done      []uint32           // by the Reap under way
	failure   error              // of that
	use       func([]Completion) // acceptAll, made once as it escapes
	first     uint32             // index of the process's first client
	acked     []uint32           // how many commits of each client, from first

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
	d := &driver{
		carried: c, author: newAuthor(RequestSize(c.env.Spec), uint32(first)), submitter: submitter,
		first: uint32(first), acked: make([]uint32, end-first), unsent: make([]uint32, end-first),
	}
	size := len(d.message)
	for buffer := range slices.Chunk(bytes.Repeat(d.message, min(max(submitBytes/size, 1), submitCount)), size) {
		d.requests = append(d.requests, Request{Data: buffer})
	}
	d.use = d.acceptAll
	return d, nil
}

// One Submit has no more than these, so that its requests stay in the nearest cache.
const submitCount, submitBytes = 256, 16 << 10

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
func (d *driver) submit(ctx context.Context, clients []uint32) (sent int, err error) {
	for some := range slices.Chunk(clients, len(d.requests)) {
		requests := d.requests[:len(some)]
		for n, client := range some {
			i := idOf(client, d.acked[client-d.first]+1)
			requests[n].Tag = uint64(i)
			d.stamp(requests[n].Data, i)
		}
		n, err := d.submitter.Submit(ctx, requests)
		if sent += n; err != nil {
			return sent, fmt.Errorf("client %d: %w", some[n], d.explain(id(requests[n].Tag).commit(), err))
		} else if n < len(some) {
			break
		}
	}
	return sent, nil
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
	d.done = done
	err := d.submitter.Reap(ctx, d.use)
	return d.done, cmp.Or(err, d.failure)
}

func (d *driver) acceptAll(completions []Completion) {
	done := d.done
	for n := range completions {
		c := &completions[n]
		client := id(c.Tag).client()
		if err := d.accept(c); err != nil {
			d.failure = fmt.Errorf("client %d: %w", client, err)
			return
		}
		done = append(done, client)
	}
	d.done = done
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
	return d.check(&d.author, i, d.receipts[i.client()], c.Reply)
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
