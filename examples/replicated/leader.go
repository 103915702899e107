package main

import (
	"context"
	"encoding/binary"
	"log"
	"sync"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/syncrep"
)

// window is how many batches can queue behind the oldest unconfirmed one. Beyond
// it the leader waits, and its next batch grows.
const window = 16

// lead answers each request with its position in the log, once primary has
// confirmed that. ship sends the standbys the log up to end.
//
// One goroutine waits for the standbys on behalf of all the callers, who sleep
// once, in Call.
func lead(ctx context.Context, leader *pipeline.Leader, primary *syncrep.Primary, ship func(end syncrep.Position)) error {
	type shipped struct {
		batch pipeline.Batch
		end   syncrep.Position
	}
	unconfirmed := make(chan shipped, window)
	var releaser sync.WaitGroup
	defer releaser.Wait()
	defer close(unconfirmed)
	releaser.Go(func() {
		// Positions are confirmed in order, so the oldest batch is always next.
		for s := range unconfirmed {
			// If the wait fails, its ErrNotConfirmed replaces every reply.
			if err := s.batch.Release(primary.Wait(ctx, syncrep.Flush, s.end)); err != nil {
				log.Print(err)
			}
		}
	})

	var end syncrep.Position
	var reply [8]byte
	for {
		batch, err := leader.Take(ctx)
		if err != nil {
			return err
		}
		for i := range batch.Len() {
			end++ // a real leader appends batch.Request(i) to its log here
			binary.BigEndian.PutUint64(reply[:], uint64(end))
			if err := batch.Reply(i, reply[:]); err != nil {
				batch.Fail(i, err)
			}
		}
		ship(end)
		unconfirmed <- shipped{batch, end}
	}
}
