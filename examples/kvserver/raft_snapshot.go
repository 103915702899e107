//go:build linux

package main

import (
	"encoding/gob"
	"errors"
	"io"
	"log"

	"github.com/hashicorp/raft"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A snapshot is a gob stream of the applied index, and then the records of these buckets.
var snapshotBuckets = [][]byte{valuesBucket, repliesBucket, raftBucket}

type snapshotRecord struct {
	Bucket     int // in snapshotBuckets
	Key, Value []byte
}

// A snapshot reads the database only in Persist, since a transaction that was open sooner
// could block a remap while Raft waits for the state machine. So it may be ahead of the
// index that Raft gives it, and the applied index makes up for that.
type snapshot struct{ db *bolt.DB }

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f.db}, nil }

func (snapshot) Release() {}

// Persist leaves it to Raft to close or cancel the sink.
func (s snapshot) Persist(sink raft.SnapshotSink) error {
	return s.db.View(func(tx *bolt.Tx) error {
		out := gob.NewEncoder(sink)
		if err := out.Encode(loadIndex(tx, appliedKey)); err != nil {
			return err
		}
		for i, name := range snapshotBuckets {
			if err := tx.Bucket(name).ForEach(func(key, value []byte) error { return out.Encode(snapshotRecord{i, key, value}) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// Restore uses one transaction, so that neither a read nor a crash finds it half done.
// Raft also calls it at each start, when the database is seldom behind.
func (f *fsm) Restore(source io.ReadCloser) error {
	in := gob.NewDecoder(source)
	var applied uint64
	if err := in.Decode(&applied); err != nil {
		return err
	}
	return f.db.Update(func(tx *bolt.Tx) error {
		if applied <= loadIndex(tx, appliedKey) {
			return nil
		}
		log.Printf("restoring the snapshot of log index %d", applied)
		err := emptyBuckets(tx, snapshotBuckets...)
		for err == nil {
			var r snapshotRecord
			if err = in.Decode(&r); err == nil {
				err = tx.Bucket(snapshotBuckets[r.Bucket]).Put(r.Key, r.Value)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func emptyBuckets(tx *bolt.Tx, names ...[]byte) error {
	for _, name := range names {
		if err := tx.DeleteBucket(name); err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return nil
}
