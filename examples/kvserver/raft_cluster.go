//go:build linux

package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"
)

// The log holds only what came after a cluster began, so every node must begin from
// the same data. A cluster's identity is a digest of that data, followed by its members.
// The database and the log each hold it, and nodes with different ones do not talk.
var (
	raftBucket  = []byte("raft")
	identityKey = []byte("identity")
)

func raftDir(opts options) string { return opts.db + ".raft" }

// prepareNode reports, once and at the start, files that no writer could use. It returns
// the listener for other nodes, which is nil on one machine.
func prepareNode(opts options) (*os.File, error) {
	db, err := openDB(opts.db)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if opts.raft.addr == "" {
		identity, err := identityOf(db)
		if identity != nil {
			err = fmt.Errorf("%s belongs to a cluster, and needs -raft and -raft-peers %s", opts.db, identity[sha256.Size:])
		}
		return nil, err
	}
	listener, _, err := listen(opts.raft.addr)
	if err != nil {
		return nil, err
	}
	if err := joinCluster(db, opts); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// joinCluster begins a cluster from the data if there is no log. Otherwise it checks that
// the database, the log and the flags belong together.
func joinCluster(db *bolt.DB, opts options) error {
	dir, members := raftDir(opts), strings.Join(opts.raft.peers, ",")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	store, err := openLog(opts)
	if err != nil {
		return err
	}
	defer store.Close()
	logged, err := store.Get(identityKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		// The log's copy comes last, so a start that dies before it is simply repeated.
		identity, err := beginCluster(db, members)
		if err := cmp.Or(err, syncDirectoryOf(dir), syncDirectoryOf(filepath.Join(dir, logName))); err != nil {
			return err
		}
		return store.Set(identityKey, identity)
	} else if err != nil {
		return err
	}
	switch identity, err := identityOf(db); {
	case err != nil:
		return err
	case !bytes.Equal(identity, logged):
		return fmt.Errorf("%s is not the database that the log in %s belongs to", opts.db, dir)
	case string(identity[sha256.Size:]) != members:
		return fmt.Errorf("%s belongs to a cluster with -raft-peers %s", opts.db, identity[sha256.Size:])
	}
	return nil
}

// beginCluster keeps the values, and forgets any earlier cluster.
func beginCluster(db *bolt.DB, members string) (identity []byte, err error) {
	err = db.Update(func(tx *bolt.Tx) error {
		digest := sha256.New()
		if err := cmp.Or(emptyBuckets(tx, repliesBucket, raftBucket), tx.Bucket(valuesBucket).ForEach(func(key, value []byte) error {
			_, err := fmt.Fprintf(digest, "%d %d %s%s", len(key), len(value), key, value)
			return err
		})); err != nil {
			return err
		}
		identity = append(digest.Sum(nil), members...)
		return tx.Bucket(raftBucket).Put(identityKey, identity)
	})
	return identity, err
}

// identityOf returns nil for a database that is in no cluster.
func identityOf(db *bolt.DB) (identity []byte, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		if bucket := tx.Bucket(raftBucket); bucket != nil {
			identity = bytes.Clone(bucket.Get(identityKey))
		}
		return nil
	})
	return identity, err
}

const logName = "log.db"

func openLog(opts options) (*raftboltdb.BoltStore, error) {
	path := filepath.Join(raftDir(opts), logName)
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bolt.Options{Timeout: time.Second}})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return store, nil
}
