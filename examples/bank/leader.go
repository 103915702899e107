//go:build linux

package main

import (
	"context"
	"sync"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/syncrep"
)

// window is how many batches can queue behind the oldest unconfirmed one. Beyond
// it the leader waits, and its next batch grows.
const window = 16

// A flushedBatch is on this machine's disk, and waits for the standby.
type flushedBatch struct {
	pipeline.Batch
	end syncrep.Position
}

// lead writes the log. If another process does so already, it waits to take over.
func (b *bank) lead(ctx context.Context) error {
	log, err := journal.Open(b.logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	return b.commits.Lead(ctx, func(leader *pipeline.Leader) error {
		// The last leader may have died in a write, or before its sync.
		if err := log.Repair(); err != nil {
			return err
		}
		// The next batch is written while earlier ones make their round trips. If either half fails, the
		// open batches get no answer, so their requests go to the next leader.
		ctx, fail := context.WithCancelCause(ctx)
		unconfirmed := make(chan flushedBatch, window)
		var halves sync.WaitGroup
		halves.Go(func() { fail(b.writeBatches(ctx, leader, log, unconfirmed)) })
		halves.Go(func() { fail(b.releaseBatches(ctx, unconfirmed)) })
		halves.Wait()
		return context.Cause(ctx)
	})
}

func (b *bank) writeBatches(ctx context.Context, leader *pipeline.Leader, log *journal.Journal, unconfirmed chan<- flushedBatch) error {
	for {
		batch, err := leader.Take(ctx)
		if err != nil {
			return err
		}
		var texts []string
		for i := range batch.Len() {
			if request := batch.Request(i); len(request) != 0 { // an empty one only waits for those before it
				texts = append(texts, string(request))
			}
		}
		if err := appendToLog(log, texts); err != nil {
			return err
		}
		end := syncrep.Position(log.End())
		if err := b.flushed.Advance(end); err != nil { // which wakes the sender
			return err
		}
		select {
		case unconfirmed <- flushedBatch{batch, end}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// releaseBatches waits for the standby on behalf of all the callers, who sleep once, in Call.
// Positions are confirmed in order, so the oldest batch is always next.
func (b *bank) releaseBatches(ctx context.Context, unconfirmed <-chan flushedBatch) error {
	for {
		select {
		case batch := <-unconfirmed:
			if err := b.primary.Wait(ctx, syncrep.Flush, batch.end); err != nil {
				return err
			}
			if err := batch.Release(nil); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
