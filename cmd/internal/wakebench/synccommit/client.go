//go:build linux

package synccommit

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// A receipt is one client's cache line. Its writers use plain stores.
type receipt struct {
	end  uint64 // of the client's latest record, written by the group's leader, or from the reply
	step uint32 // indexes steps, for the watchdog
	_    [52]byte
}

const (
	inID = iota
	inFlush
	inWait
	inCall
	inClear
)

var steps = [...]string{
	inID:    "getting an ID",
	inFlush: "in the group flush",
	inWait:  "waiting for the standbys",
	inCall:  "in the pipeline",
	inClear: "in group clear",
}

type client struct {
	*shared
	receipt *receipt
	record  wal.Record
	slot    *sema.Slot
	proc    *procarray.Proc
	flushes *group.Group[wal.Record]
	primary *syncrep.Primary

	connection *pipeline.Client // nil on the route by a group
	message    [requestSize]byte
}

func (in *instance) Client(ctx context.Context, index int) (wakebench.Client, error) {
	return in.newClient(ctx, index)
}

func (in *instance) newClient(ctx context.Context, index int) (*client, error) {
	slot, err := in.set.Acquire(in.env.Mode.Sleep)
	if err != nil {
		return nil, err
	}
	proc, err := in.array.With(slot).Join(ctx)
	if err != nil {
		return nil, err
	}
	return &client{
		shared:  &in.shared,
		receipt: &in.receipts[index],
		record:  wal.Record{Client: uint64(index)},
		slot:    slot,
		proc:    proc,
		flushes: in.flushes.With(slot),
		primary: in.primary.With(slot),

		connection: in.connectionOn(slot),
	}, nil
}

func (c *client) Do(ctx context.Context) error {
	err := c.begin(ctx)
	switch {
	case err != nil:
	case c.connection != nil:
		err = c.call(ctx)
	default:
		err = c.flushAndWait(ctx)
	}
	if err != nil {
		return err
	}
	return c.end(ctx)
}

func (c *client) begin(ctx context.Context) error {
	c.receipt.step = inID
	id, err := c.proc.ID(ctx)
	c.record.Transaction = uint64(id)
	c.record.Sequence++
	return err
}

func (c *client) end(ctx context.Context) error {
	c.receipt.step = inClear
	return c.proc.Commit(ctx)
}

func (c *client) flushAndWait(ctx context.Context) error {
	c.receipt.step = inFlush
	previous := c.receipt.end
	if err := c.flushes.Submit(ctx, c.record); err != nil {
		return err
	}
	if err := c.checkFlushed(previous); err != nil {
		return err
	}
	c.receipt.step = inWait
	if err := c.primary.Wait(ctx, c.level, syncrep.Position(c.receipt.end)); err != nil {
		return err
	}
	return c.checkHeld()
}

func (c *client) checkFlushed(previous uint64) error {
	if end := c.receipt.end; end <= previous || end > c.log.Flushed() {
		return fmt.Errorf("early wake: transaction %d left its group before its record was flushed", c.record.Transaction)
	}
	return nil
}

func (c *client) checkHeld() error {
	if n := c.ledger.holders(c.level, c.receipt.end); n < c.config.Count {
		return fmt.Errorf("early wake: transaction %d was acknowledged when %d of %d standbys held %#x at level %v",
			c.record.Transaction, n, c.config.Count, c.receipt.end, c.level)
	}
	return nil
}

// flush is the group's batch function. It runs in whichever client leads.
func (in *instance) flush(records []wal.Record) error {
	end := in.log.Append(records)
	for i := range records {
		end += wal.RecordSize
		in.receipts[records[i].Client].end = end
	}
	return in.flushLog()
}

func (in *instance) flushLog() error {
	began := wakebench.Now()
	wakebench.Sleep(in.env.Spec.Flush)
	if err := in.log.Flush(in.disk); err != nil {
		return err
	}
	in.flushing.ns.Add(uint64(wakebench.Now() - began))
	in.flushed.Broadcast()
	return nil
}

// SinceRelease counts from the reply that completed the quorum, so it includes
// the group clear. Under FIRST with standbys to spare, that reply is not known.
func (c *client) SinceRelease(now int64) (int64, bool) {
	at, listed, known := c.ledger.quorumAt(c.receipt.end, c.config.Count)
	return now - at, known && (c.config.Method == syncrep.Any || listed == c.config.Count)
}

func (c *client) Close() error {
	c.proc.Leave()
	if c.slot.TryWait() {
		return errors.New("a token was left over")
	}
	return nil
}
