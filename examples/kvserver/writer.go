//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

// A batch is a pipeline.Batch. The benchmark has another, which comes from a socket.
type batch interface {
	Len() int
	Request(i int) []byte
	ID(i int) pipeline.ID
	Deadline(i int) (time.Time, bool)
	Reply(i int, reply []byte) error
	Fail(i int, err error)
	ReleaseAnswered() error
}

// errExpired claims nothing, since an earlier writer may have applied the request.
var errExpired = fmt.Errorf("%w: %w", pipeline.ErrTimeout, pipeline.ErrOutcomeUnknown)

// runWriter stands by until no other writer leads, and then answers batches until ctx ends.
func runWriter(ctx context.Context, opts options, requests *pipeline.Pipeline) error {
	fmt.Print(ready)
	return requests.Lead(ctx, func(leader *pipeline.Leader) error {
		db, err := openDB(opts.db)
		if err != nil {
			return err
		}
		defer db.Close()
		log.Printf("process %d leads", os.Getpid())
		if opts.raft.addr != "" {
			return serveReplicated(ctx, opts, leader, db)
		}
		return serveAlone(ctx, leader, db)
	})
}

func serveAlone(ctx context.Context, leader *pipeline.Leader, db *bolt.DB) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := leader.Serve(ctx, func(b pipeline.Batch) error {
		err := answer(db, b)
		if err != nil {
			log.Print(err)
			// A full disk leaves reads working. A lost mapping needs another writer.
			if err := db.View(func(*bolt.Tx) error { return nil }); err != nil {
				fail(err)
			}
		}
		return err
	})
	return cmp.Or(context.Cause(ctx), err)
}

// answer runs a batch's reads, and then its writes as one transaction. None of its
// callers has had an answer yet, so that order is linearizable. The writes' replies
// leave only after the return, and an error replaces them all.
func answer(db *bolt.DB, b batch) error {
	reads, writes := partition(b)
	if err := answerReads(db, b, reads); err != nil || len(writes) == 0 {
		return err
	}
	if err := b.ReleaseAnswered(); err != nil {
		return err
	}
	return db.Update(func(tx *bolt.Tx) error {
		for _, i := range writes {
			reply, err := applyOnce(tx, "", b.ID(i), b.Request(i))
			if err := cmp.Or(err, b.Reply(i, reply)); err != nil {
				return err
			}
		}
		return nil
	})
}

// partition leaves out, and fails, the requests that nobody awaits any more.
func partition(b batch) (reads, writes []int) {
	now := time.Now()
	for i := range b.Len() {
		if deadline, ok := b.Deadline(i); ok && now.After(deadline) {
			b.Fail(i, errExpired)
		} else if op, _, _ := splitRequest(b.Request(i)); op == opGet {
			reads = append(reads, i)
		} else {
			writes = append(writes, i)
		}
	}
	return reads, writes
}

func answerReads(db *bolt.DB, b batch, reads []int) error {
	return db.View(func(tx *bolt.Tx) error {
		values := tx.Bucket(valuesBucket)
		for _, i := range reads {
			reply, err := apply(values, b.Request(i))
			if err := cmp.Or(err, b.Reply(i, reply)); err != nil {
				return err
			}
		}
		return nil
	})
}
