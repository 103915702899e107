//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/wakeup/wakeup/pipeline"
)

var (
	valuesBucket  = []byte("kv")
	repliesBucket = []byte("replies") // for each node and ID.Index, the last write's ID and reply
)

func openDB(path string) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0, &bolt.Options{
		// A writer that was just killed may hold the lock a moment longer.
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
		_, values := tx.CreateBucketIfNotExists(valuesBucket)
		_, replies := tx.CreateBucketIfNotExists(repliesBucket)
		return cmp.Or(values, replies)
	}); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return db, nil
}

// applyOnce answers a retry with the reply that was committed beside its effect.
// A later ID overwrites that row, since an earlier one can then never come again.
func applyOnce(tx *bolt.Tx, node string, id pipeline.ID, request []byte) ([]byte, error) {
	replies, row := tx.Bucket(repliesBucket), binary.BigEndian.AppendUint32([]byte(node), uint32(id.Index()))
	if reply, retried := bytes.CutPrefix(replies.Get(row), id[:]); retried {
		return bytes.Clone(reply), nil
	}
	reply, err := apply(tx.Bucket(valuesBucket), request)
	if err != nil {
		return nil, err
	}
	return reply, replies.Put(row, append(id[:], reply...))
}

// apply's error must end the transaction. Until that ends, request must not change.
func apply(values *bolt.Bucket, request []byte) (reply []byte, err error) {
	switch op, key, value := splitRequest(request); op {
	case opPut:
		return newReply(http.StatusNoContent, ""), values.Put(key, value)
	case opAdd:
		return add(values, key, value)
	case opGet, opDelete:
		if value = values.Get(key); value == nil {
			return newReply(http.StatusNotFound, "no such key"), nil
		} else if op == opGet {
			return newReply(http.StatusOK, value), nil
		}
		return newReply(http.StatusNoContent, ""), values.Delete(key)
	default:
		return nil, fmt.Errorf("operation %d is of a later release", op)
	}
}

func add(values *bolt.Bucket, key, amount []byte) (reply []byte, err error) {
	delta, err := strconv.ParseInt(cmp.Or(string(amount), "1"), 10, 64)
	if err != nil {
		return newReply(http.StatusBadRequest, "the amount is not a 64-bit decimal integer"), nil
	}
	old, err := strconv.ParseInt(cmp.Or(string(values.Get(key)), "0"), 10, 64)
	if err != nil || (old+delta < old) != (delta < 0) {
		return newReply(http.StatusConflict, "the value or the sum is not a 64-bit decimal integer"), nil
	}
	sum := strconv.AppendInt(nil, old+delta, 10)
	return newReply(http.StatusOK, sum), values.Put(key, sum)
}
