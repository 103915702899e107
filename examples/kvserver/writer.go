//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/wakeup/wakeup/pipeline"
)

var bucketName = []byte("kv")

// runWriter answers batches until ctx ends.
func runWriter(ctx context.Context, opts options) error {
	db, err := openDB(opts.db)
	if err != nil {
		return err
	}
	defer db.Close()
	shared, err := attach(opts)
	if err != nil {
		return err
	}
	defer shared.Close()

	// No answer leaves until the function has returned, so nobody hears of a
	// write before it is committed.
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = shared.requests.Serve(serving, func(batch pipeline.Batch) error {
		err := answer(db, batch)
		if err != nil {
			if err := checkUsable(db); err != nil {
				fail(err) // the parent starts another writer, which opens the file anew
			}
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(serving), err)
}

// checkUsable fails once bbolt has lost its mapping, as when it could not make that larger.
// A full disk passes, and reads go on.
func checkUsable(db *bolt.DB) error {
	return db.View(func(*bolt.Tx) error { return nil })
}

// answer's error replaces every answer in the batch, as the transaction is rolled back.
func answer(db *bolt.DB, batch pipeline.Batch) error {
	err := transact(db, batch)
	if err != nil {
		err = fmt.Errorf("%w: %w", errStorage, err)
		log.Print(err)
	}
	return err
}

// transact runs a batch as one transaction.
func transact(db *bolt.DB, batch pipeline.Batch) error {
	tx, err := db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails only after Commit

	bucket, changed := tx.Bucket(bucketName), false
	for i := range batch.Len() {
		// Put keeps value until the commit, and the batch stays in place as long.
		switch op, key, value := splitRequest(batch.Request(i)); {
		case op == opPut:
			err, changed = bucket.Put(key, value), true
		case bucket.Get(key) == nil:
			batch.Fail(i, errNotFound)
		case op == opDelete:
			err, changed = bucket.Delete(key), true
		default:
			err = batch.Reply(i, bucket.Get(key))
		}
		if err != nil {
			return err
		}
	}
	if !changed {
		return nil // reads alone need no sync
	}
	return tx.Commit()
}

func openDB(path string) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0, &bolt.Options{
		// The writer of a server that was just killed may hold the lock a moment longer.
		Timeout: time.Second,
		// Only claim creates the file. If it has gone since, an empty one would hide that.
		OpenFile: func(name string, flag int, _ os.FileMode) (*os.File, error) {
			return os.OpenFile(name, flag&^os.O_CREATE, 0)
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another program is using it")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// This also syncs what a killed writer had written, before anyone reads it.
	if err := db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucketName)
		return err
	}); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return db, nil
}
