//go:build linux

package commit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/observe"
)

// carried runs the workload over a [Carrier].
type carried struct {
	*ledger
	channel Channel
	replier author // the clients' model of a reply, which none changes
}

func (c *carried) Close() error { return errors.Join(c.channel.Close(), c.close()) }

// Primitives implements [wakebench.Observed].
func (c *carried) Primitives() map[string]observe.Source {
	if observed, ok := c.channel.(wakebench.Observed); ok {
		return observed.Primitives()
	}
	return nil
}

func (c *carried) Lead(context.Context) (wakebench.Leader, error) {
	server, err := c.channel.Server()
	if err != nil {
		return nil, err
	}
	clients := c.env.Spec.Clients
	h := &handler{ledger: c.ledger, group: make([]uint32, 0, clients), sums: make([]uint32, 0, clients), replier: newReplier(c.env.Spec)}
	return &leader{c.ledger, func(ctx context.Context) error { return server.Serve(ctx, h.handle) }, server.Describe}, nil
}

// A handler is the leader's work on each batch.
type handler struct {
	*ledger
	group, sums []uint32 // the halves of each request's reply
	replier     author
}

func (h *handler) handle(batch Batch) error {
	group, sums, size := h.group[:0], h.sums[:0], RequestSize(h.env.Spec)
	for i := range batch.Len() {
		request := batch.Request(i)
		if len(request) != size {
			return fmt.Errorf("a request has %d bytes, not %d", len(request), size)
		}
		reply := answer(request)
		if uint(reply.client()) >= uint(len(h.receipts)) {
			return fmt.Errorf("a request names client %d, of %d", reply.client(), len(h.receipts))
		}
		group, sums = append(group, reply.client()), append(sums, reply.commit())
	}
	if err := h.flush(group, batch); err != nil {
		return err
	}
	defer h.released(wakebench.Now())
	for i, client := range group {
		if err := batch.Reply(i, h.replier.write(idOf(client, sums[i]))); err != nil {
			return fmt.Errorf("reply to client %d: %w", client, err)
		}
	}
	return batch.Release()
}

func (c *carried) Client(_ context.Context, index int) (wakebench.Client, error) {
	caller, err := c.channel.Caller(index)
	if err != nil {
		return nil, err
	}
	client := &callingClient{
		caller: caller, receipt: &c.receipts[index], carried: c,
		last: idOf(uint32(index), 0), author: newAuthor(RequestSize(c.env.Spec), uint32(index)),
	}
	client.reply = slices.Grow(client.short[:0], ReplySize(c.env.Spec))
	return client, nil
}

// A callingClient checks its receipt and its reply.
type callingClient struct {
	caller  Caller
	receipt *receipt
	last    id
	reply   []byte
	short   [idSize]byte // holds a reply that has no body
	author
	carried *carried // this makes 128 bytes, and neighbours run on other cores
}

func (c *callingClient) Do(ctx context.Context) error {
	c.last += idOf(0, 1)
	reply, err := c.caller.Call(ctx, c.write(c.last), c.reply)
	if err != nil {
		return c.carried.explain(c.last.commit(), err)
	}
	return c.carried.check(&c.author, c.last, *c.receipt, reply)
}

// check makes both checks of a commit that was acknowledged.
func (c *carried) check(of *author, i id, r receipt, reply []byte) error {
	if r.flushed() != uint16(i.commit()) {
		return r.mismatch(uint64(i.commit()))
	}
	if len(of.tail)+len(c.replier.tail) == 0 && len(reply) == idSize && id(binary.LittleEndian.Uint64(reply)) == i.reply(0) {
		return nil // the same test as the next, for messages that have no body
	}
	if !c.replier.wrote(reply, of.replyTo(i)) {
		return wrongReply(reply, len(c.replier.message), i)
	}
	return nil
}

func (c *callingClient) SinceRelease(now int64) (int64, bool) {
	return c.receipt.sinceRelease(now), true
}

func (c *callingClient) Close() error {
	if c.caller.Surplus() {
		return errSurplus
	}
	return nil
}
