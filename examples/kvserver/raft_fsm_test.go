//go:build linux

package main

import (
	"bytes"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

func newFSM(t *testing.T) *fsm {
	f := &fsm{db: newDB(t)}
	_, err := beginCluster(f.db, "a,b")
	must(t, err)
	return f
}

// increment returns a proposal to add 1, as node would make it now. Every ID has Index 0.
func increment(t *testing.T, f *fsm, node string, run, serial byte) []byte {
	data, err := f.encode(proposal{Node: node, Writes: []write{{pipeline.ID{0: run, 23: serial}, newRequest(opAdd, "n")}}})
	must(t, err)
	return data
}

// checkEntry applies data at a log index. It wants a reply, "refused" or "skipped".
func checkEntry(t *testing.T, f *fsm, index uint64, data []byte, want string) {
	t.Helper()
	results, err := f.applyEntries([]*raft.Log{{Index: index, Data: data}})
	must(t, err)
	got := "skipped"
	if len(results) > 0 {
		if got = "refused"; results[0].accepted {
			got = describe(results[0].replies[0])
		}
	}
	if got != want {
		t.Errorf("entry %d: got %q, want %q", index, got, want)
	}
}

func TestLateDuplicateIsRefused(t *testing.T) {
	f := newFSM(t)
	first := increment(t, f, "a", 9, 1)
	checkEntry(t, f, 1, first, "200 1")
	retry := increment(t, f, "a", 9, 1)
	checkEntry(t, f, 2, retry, "200 1")
	checkEntry(t, f, 3, increment(t, f, "a", 9, 2), "200 2") // the first's row is gone now
	checkEntry(t, f, 4, retry, "refused")
	checkEntry(t, f, 5, increment(t, f, "a", 3, 1), "200 3") // IDs of different runs have no order
	checkEntry(t, f, 6, first, "refused")
	checkEntry(t, f, 7, increment(t, f, "b", 3, 1), "200 4")
	checkEntry(t, f, 8, increment(t, f, "a", 3, 1), "200 3")
	checkEntry(t, f, 1, first, "skipped")
}

func TestMissedEntryIsReported(t *testing.T) {
	var said strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&said)
	a, b := newFSM(t), newFSM(t)
	checkEntry(t, a, 1, increment(t, a, "a", 1, 1), "200 1")
	checkEntry(t, b, 2, increment(t, a, "a", 1, 2), "refused")
	if strings.Count(said.String(), "diverged") != 1 {
		t.Errorf("the nodes said %q", &said)
	}
}

type memorySink struct {
	raft.SnapshotSink
	data bytes.Buffer
}

func (s *memorySink) Write(p []byte) (int, error) { return s.data.Write(p) }

func TestSnapshotCarriesTheRepliesAndNeverGoesBack(t *testing.T) {
	source, target := newFSM(t), newFSM(t)
	late := increment(t, source, "a", 1, 1)
	checkEntry(t, source, 1, late, "200 1")
	var sink memorySink
	must(t, snapshot{source.db}.Persist(&sink))
	restore := func(data []byte) error { return target.Restore(io.NopCloser(bytes.NewReader(data))) }

	must(t, target.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(valuesBucket).Put([]byte("stale"), []byte("x")) }))
	if restore(sink.data.Bytes()[:sink.data.Len()-1]) == nil {
		t.Error("a truncated snapshot was restored")
	}
	checkBatch(t, target.db, []step{{op: opGet, key: "stale", reply: "200 x"}})
	must(t, restore(sink.data.Bytes()))
	checkBatch(t, target.db, []step{{op: opGet, key: "stale", reply: "404 no such key"}})
	checkEntry(t, target, 2, late, "refused")
	checkEntry(t, target, 3, increment(t, target, "a", 1, 1), "200 1")
	checkEntry(t, target, 4, increment(t, target, "a", 1, 2), "200 2")
	must(t, restore(sink.data.Bytes()))
	checkBatch(t, target.db, []step{{op: opGet, key: "n", reply: "200 2"}})
}
