//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

func TestMissingKeyDoesNotFailItsBatch(t *testing.T) {
	checkBatch(t, newDB(t), []step{
		{op: opGet, key: "a", err: errNotFound},
		{op: opPut, key: "a", value: "one"},
		{op: opDelete, key: "b", err: errNotFound},
		{op: opGet, key: "a", reply: "one"},
		{op: opPut, key: "a"},
		{op: opGet, key: "a"},
		{op: opDelete, key: "a"},
		{op: opGet, key: "a", err: errNotFound},
	})
}

func TestFailedCommitTakesBackEveryAnswer(t *testing.T) {
	db := newDB(t)
	checkBatch(t, db, []step{{op: opPut, key: "a", value: "one"}})
	db.MaxSize = maxValue / 2
	checkBatch(t, db, []step{
		{op: opDelete, key: "a", err: errStorage},
		{op: opGet, key: "a", err: errStorage},
		{op: opPut, key: "b", value: strings.Repeat("v", maxValue), err: errStorage},
	})
	checkBatch(t, db, []step{{op: opGet, key: "a", reply: "one"}})
}

func newDB(t *testing.T) *bolt.DB {
	path := filepath.Join(t.TempDir(), "kv.db")
	must(t, os.WriteFile(path, nil, 0o600))
	db, err := openDB(path)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// A step is a request, and the answer that it must get.
type step struct {
	op                operation
	key, value, reply string
	err               error
}

// checkBatch submits every step before there is a leader, so they make one batch.
func checkBatch(t *testing.T, db *bolt.DB, steps []step) {
	t.Helper()
	_, cfg := layout(options{workers: 1})
	requests := pipeline.New(cfg)
	client, err := requests.Connect(pipeline.ClientConfig{})
	must(t, err)
	defer client.Close()
	for i, step := range steps {
		request, err := newRequest(step.op, step.key)
		must(t, err)
		must(t, client.TrySubmit(uint64(i), append(request, step.value...)))
	}
	must(t, requests.Lead(t.Context(), func(leader *pipeline.Leader) error {
		batch, err := leader.Take(t.Context())
		if err != nil {
			return err
		}
		return batch.Release(answer(db, batch))
	}))

	done, err := client.Reap(t.Context())
	if err != nil || len(done) != len(steps) {
		t.Fatalf("%d of %d requests were in the batch: %v", len(done), len(steps), err)
	}
	for _, c := range done {
		if step := steps[c.Tag]; string(c.Reply) != step.reply || !errors.Is(c.Err, step.err) {
			t.Errorf("step %d: got %q, %v; want %q, %v", c.Tag, c.Reply, c.Err, step.reply, step.err)
		}
	}
}
