//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/wakeup/wakeup/pipeline"
)

func TestMissingKeyDoesNotFailItsBatch(t *testing.T) {
	db := newDB(t)
	checkBatch(t, db, []step{
		{op: opGet, key: "a", reply: "404 no such key"},
		{op: opPut, key: "a", value: "one", reply: "204 "},
		{op: opDelete, key: "b", reply: "404 no such key"},
		{op: opPut, key: "c", reply: "204 "},
		{op: opDelete, key: "c", reply: "204 "},
		{op: opPut, key: "d", reply: "204 "},
	})
	checkBatch(t, db, []step{
		{op: opGet, key: "a", reply: "200 one"},
		{op: opGet, key: "c", reply: "404 no such key"},
		{op: opGet, key: "d", reply: "200 "},
	})
}

func TestAddKeepsToIntegers(t *testing.T) {
	const conflict = "409 the value or the sum is not a 64-bit decimal integer"
	checkBatch(t, newDB(t), []step{
		{op: opAdd, key: "n", reply: "200 1"},
		{op: opAdd, key: "n", value: "-3", reply: "200 -2"},
		{op: opAdd, key: "n", value: "-9223372036854775807", reply: conflict},
		{op: opAdd, key: "n", value: "9223372036854775807", reply: "200 9223372036854775805"},
		{op: opAdd, key: "n", value: "3", reply: conflict},
		{op: opAdd, key: "n", value: "1.5", reply: "400 the amount is not a 64-bit decimal integer"},
		{op: opAdd, key: "n", value: "0", reply: "200 9223372036854775805"},
		{op: opPut, key: "n", value: "text", reply: "204 "},
		{op: opAdd, key: "n", reply: conflict},
	})
}

// A read that had waited for the commit would get its error.
func TestFailedCommitTakesBackEveryWriteAndNoRead(t *testing.T) {
	db := newDB(t)
	checkBatch(t, db, []step{{op: opPut, key: "a", value: "one", reply: "204 "}})
	db.MaxSize = maxValue / 2
	checkBatch(t, db, []step{
		{op: opDelete, key: "a", err: bolterrors.ErrMaxSizeReached},
		{op: opGet, key: "a", reply: "200 one"},
		{op: opPut, key: "b", value: strings.Repeat("v", maxValue), err: bolterrors.ErrMaxSizeReached},
	})
	checkBatch(t, db, []step{{op: opGet, key: "a", reply: "200 one"}})
}

func TestWritesOfAWriterThatCommittedAndDiedAreNotRepeated(t *testing.T) {
	db := newDB(t)
	checkBatch(t, db, []step{{op: opPut, key: "old", reply: "204 "}})
	checkBatch(t, db, []step{
		{op: opAdd, key: "n", reply: "200 1"},
		{op: opDelete, key: "old", reply: "204 "},
		{op: opPut, key: "a", value: "first", reply: "204 "},
	}, func(b pipeline.Batch) {
		must(t, answer(db, b))
		must(t, db.Update(func(tx *bolt.Tx) error { return tx.Bucket(valuesBucket).Put([]byte("a"), []byte("later")) }))
	})
	checkBatch(t, db, []step{{op: opGet, key: "n", reply: "200 1"}, {op: opGet, key: "a", reply: "200 later"}})
}

func TestWriteThatNobodyAwaitsIsSkipped(t *testing.T) {
	db := newDB(t)
	synctest.Test(t, func(t *testing.T) {
		requests := pipeline.New(pipeline.Config{})
		client, err := requests.Connect(pipeline.ClientConfig{Timeout: time.Second})
		must(t, err)
		defer client.Close()
		must(t, client.TrySubmit(0, newRequest(opPut, "a")))
		leadOnce(t, requests, func(b pipeline.Batch) {
			time.Sleep(time.Minute)
			must(t, b.Release(answer(db, b)))
		})
	})
	checkBatch(t, db, []step{{op: opGet, key: "a", reply: "404 no such key"}})
}

func TestWriterThatCannotRemapItsFileGivesUpTheLead(t *testing.T) {
	db, requests := newDB(t), pipeline.New(pipelineConfig(options{}))
	db.MmapFlags = syscall.MAP_HUGETLB // which an ordinary file refuses
	client, err := requests.Connect(pipeline.ClientConfig{Retry: true})
	must(t, err)
	defer client.Close()
	must(t, client.TrySubmit(0, append(newRequest(opPut, "a"), make([]byte, maxValue)...)))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err = requests.Lead(ctx, func(leader *pipeline.Leader) error { return serveAlone(ctx, leader, db) })
	if !errors.Is(err, bolterrors.ErrInvalidMapping) {
		t.Errorf("the writer ended with %v", err)
	}
	if done, err := client.Reap(ctx); err != nil || done[0].Err == nil {
		t.Errorf("the caller got %v, %v", done, err)
	}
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

func describe(reply []byte) string {
	if len(reply) == 0 {
		return ""
	}
	status, body := splitReply(reply)
	return fmt.Sprintf("%d %s", status, body)
}

func leadOnce(t *testing.T, requests *pipeline.Pipeline, handle func(pipeline.Batch)) {
	must(t, requests.Lead(t.Context(), func(leader *pipeline.Leader) error {
		b, err := leader.Take(t.Context())
		if err == nil {
			handle(b)
		}
		return err
	}))
}

// checkBatch submits every step before there is a leader, so they make one batch.
// Each of the dying leaders has it first, and never releases it.
func checkBatch(t *testing.T, db *bolt.DB, steps []step, dying ...func(pipeline.Batch)) {
	t.Helper()
	requests := pipeline.New(pipelineConfig(options{}))
	client, err := requests.Connect(pipeline.ClientConfig{Retry: true})
	must(t, err)
	defer client.Close()
	for i, step := range steps {
		must(t, client.TrySubmit(uint64(i), append(newRequest(step.op, step.key), step.value...)))
	}
	for _, handle := range dying {
		leadOnce(t, requests, handle)
	}
	leadOnce(t, requests, func(b pipeline.Batch) { must(t, b.Release(answer(db, b))) })

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for left := len(steps); left > 0; {
		done, err := client.Reap(ctx)
		must(t, err)
		left -= len(done)
		for _, c := range done {
			if step := steps[c.Tag]; describe(c.Reply) != step.reply || !errors.Is(c.Err, step.err) {
				t.Errorf("step %d: got %q, %v; want %q, %v", c.Tag, describe(c.Reply), c.Err, step.reply, step.err)
			}
		}
	}
}
