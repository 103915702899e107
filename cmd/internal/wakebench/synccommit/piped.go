//go:build linux

package synccommit

// The routes call and async. A commit is a pipeline's request, which the leader flushes and then
// holds until the quorum has it. So a client sleeps once, or with async not at all.

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// A request is a record's three fields, and its reply is where that ends in the log.
const requestSize, replySize = 24, 8

func isPiped(spec wakebench.Spec) bool { return spec.Via == result.ViaCall || spec.Async() }

func pipelineConfig(spec wakebench.Spec) pipeline.Config {
	const spare = 40 // for what a ring loses where it wraps
	inFlight := spec.ClientsPerHost()
	return pipeline.Config{
		MaxClients: spec.Hosts(), MaxInFlight: inFlight, MaxRequest: requestSize, MaxReply: replySize,
		Buffer: (inFlight + spare) * requestSize, MaxBatch: spec.Hosts() * inFlight,
	}
}

func appendRequest(b []byte, r wal.Record) []byte {
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(b, r.Transaction), r.Sequence), r.Client)
}

func (in *instance) openPipeline() (err error) {
	if in.pipeline, err = pipeline.Open(in.set, "syncrep.pipeline", pipelineConfig(in.env.Spec)); err != nil {
		return err
	}
	if in.env.Host != wakebench.NoHost {
		in.connection, err = in.pipeline.Connect(pipeline.ClientConfig{})
	}
	return err
}

// A flushedBatch is durable here, and waits for the standbys.
type flushedBatch struct {
	pipeline.Batch
	end uint64
}

// servePipeline flushes one batch while earlier ones wait for the standbys.
func (l *leader) servePipeline(ctx context.Context) error {
	slot, err := l.set.Acquire(l.env.Mode.Sleep)
	if err != nil {
		return err
	}
	err = l.pipeline.With(slot).Lead(ctx, func(leader *pipeline.Leader) error {
		ctx, stop := context.WithCancelCause(ctx)
		flushed := make(chan flushedBatch, l.env.Spec.Clients) // a batch has at least one commit
		var releaser sync.WaitGroup
		defer releaser.Wait()
		releaser.Go(func() { stop(l.releaseBatches(ctx, flushed)) })
		stop(l.flushBatches(ctx, leader, flushed))
		return context.Cause(ctx)
	})
	return errors.Join(err, slot.Release())
}

func (l *leader) flushBatches(ctx context.Context, leader *pipeline.Leader, flushed chan<- flushedBatch) error {
	var records []wal.Record
	var reply [replySize]byte
	for le := binary.LittleEndian; ; {
		batch, err := leader.Take(ctx)
		if err != nil {
			return err
		}
		records = records[:0]
		for i := range batch.Len() {
			request := batch.Request(i)
			if len(request) != requestSize {
				return fmt.Errorf("a request has %d bytes", len(request))
			}
			records = append(records, wal.Record{Transaction: le.Uint64(request), Sequence: le.Uint64(request[8:]), Client: le.Uint64(request[16:])})
		}
		end := l.log.Append(records)
		if err := l.flushLog(); err != nil {
			return err
		}
		for i := range records {
			end += wal.RecordSize
			if err := batch.Reply(i, le.AppendUint64(reply[:0], end)); err != nil {
				return err
			}
		}
		flushed <- flushedBatch{batch, end}
	}
}

func (l *leader) releaseBatches(ctx context.Context, flushed <-chan flushedBatch) (err error) {
	slot, err := l.set.Acquire(l.env.Mode.Sleep)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slot.Release()) }()
	for primary := l.primary.With(slot); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case batch := <-flushed:
			if err := primary.Wait(ctx, l.level, syncrep.Position(batch.end)); err != nil {
				return err
			}
			began := wakebench.Now()
			if err := batch.Release(nil); err != nil {
				return err
			}
			l.releaseNS.Add(uint64(wakebench.Now() - began))
		}
	}
}

// call is the part of Do between taking an ID and ending it.
func (c *client) call(ctx context.Context) error {
	c.receipt.step = inCall
	reply, err := c.connection.Call(ctx, appendRequest(c.message[:0], c.record), c.message[:0])
	return cmp.Or(err, c.accept(reply))
}

// accept checks a reply as the route by a group checks its two wakes.
func (c *client) accept(reply []byte) error {
	if len(reply) != replySize {
		return fmt.Errorf("a reply has %d bytes", len(reply))
	}
	previous := c.receipt.end
	c.receipt.end = binary.LittleEndian.Uint64(reply)
	return cmp.Or(c.checkFlushed(previous), c.checkHeld())
}

// A driver keeps a transaction open for each client of one process. A request's tag is its client.
type driver struct {
	connection *pipeline.Client
	first      uint32
	clients    []*client
	requests   []pipeline.Request
	done       []uint32
	failure    error
	use        func([]pipeline.Completion) // acceptAll, made once as it escapes
}

// Driver implements [wakebench.Driven].
func (in *instance) Driver() (wakebench.Driver, error) {
	first, end := in.env.Spec.ClientRange(in.env.Host)
	d := &driver{connection: in.connection, first: uint32(first)}
	d.use = d.acceptAll
	for index := first; index < end; index++ {
		c, err := in.newClient(context.Background(), index)
		if err != nil {
			return nil, fmt.Errorf("client %d: %w", index, err)
		}
		d.clients = append(d.clients, c)
	}
	return d, nil
}

func (d *driver) Start(ctx context.Context, clients []uint32) error {
	d.requests = d.requests[:0]
	for _, index := range clients {
		c := d.clients[index-d.first]
		if err := c.begin(ctx); err != nil {
			return fmt.Errorf("client %d: %w", index, err)
		}
		c.receipt.step = inCall
		d.requests = append(d.requests, pipeline.Request{Tag: uint64(index), Data: appendRequest(c.message[:0], c.record)})
	}
	_, err := d.connection.SubmitAll(ctx, d.requests)
	return err
}

func (d *driver) Reap(ctx context.Context, done []uint32) ([]uint32, error) {
	d.done = done
	if err := cmp.Or(d.connection.ReapFunc(ctx, d.use), d.failure); err != nil {
		return nil, err
	}
	for _, index := range d.done[len(done):] {
		if err := d.clients[index-d.first].end(ctx); err != nil {
			return nil, fmt.Errorf("client %d: %w", index, err)
		}
	}
	return d.done, nil
}

func (d *driver) acceptAll(completions []pipeline.Completion) {
	for i := range completions {
		c := &completions[i]
		if err := cmp.Or(c.Err, d.clients[uint32(c.Tag)-d.first].accept(c.Reply)); err != nil {
			d.failure = fmt.Errorf("client %d: %w", c.Tag, err)
			return
		}
		d.done = append(d.done, uint32(c.Tag))
	}
}

func (d *driver) SinceRelease(client uint32, now int64) (int64, bool) {
	return d.clients[client-d.first].SinceRelease(now)
}

func (d *driver) Close() (err error) {
	for _, c := range d.clients {
		err = cmp.Or(err, c.Close())
	}
	return err
}

// connectionOn gives a caller that is to sleep as a thread a view of its own.
func (in *instance) connectionOn(slot *sema.Slot) *pipeline.Client {
	if in.connection != nil && in.env.Spec.BlocksThreads() {
		return in.connection.With(slot)
	}
	return in.connection
}
