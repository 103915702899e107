//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A tornStore fails as a vote's candidate is written.
type tornStore struct{ raft.StableStore }

func (s tornStore) Set(key, value []byte) error {
	if string(value) == "second" {
		return errors.New("killed")
	}
	return s.StableStore.Set(key, value)
}

func TestDeathInAVoteDoesNotGiveItToTheLastCandidate(t *testing.T) {
	store, candidate := raft.NewInmemStore(), newTestTransport(t)
	// Each vote is asked of a node that has just started.
	vote := func(who string, term, lastIndex, lastTerm uint64) bool {
		trans := newTestTransport(t)
		cfg, _ := raftOptions{addr: "voter", timeout: time.Hour}.config(hclog.NewNullLogger())
		voter, err := raft.NewRaft(cfg, newFSM(t), store, voteStore{tornStore{store}}, raft.NewInmemSnapshotStore(), trans)
		must(t, err)
		defer func() { must(t, voter.Shutdown().Error()) }()
		var response raft.RequestVoteResponse
		must(t, candidate.RequestVote("voter", trans.LocalAddr(), &raft.RequestVoteRequest{
			RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(who)}, Term: term, LastLogIndex: lastIndex, LastLogTerm: lastTerm,
		}, &response))
		return response.Granted
	}
	if !vote("first", 2, 0, 0) {
		t.Fatal("the first vote was refused")
	}
	must(t, store.StoreLog(&raft.Log{Index: 1, Term: 3, Type: raft.LogNoop}))
	if vote("second", 4, 1, 3) || vote("first", 4, 0, 0) {
		t.Error("a vote was given that was not stored, or to a candidate with an empty log")
	}
}

// logOf returns a log whose entries, from 1 on, have these terms.
func logOf(t *testing.T, terms ...uint64) raft.LogStore {
	opts := options{db: t.TempDir() + "/kv.db"}
	must(t, os.Mkdir(raftDir(opts), 0o700))
	store, err := openLog(opts)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	for i, term := range terms {
		must(t, store.StoreLog(&raft.Log{Index: uint64(i + 1), Term: term}))
	}
	return store
}

func entriesOf(store raft.LogStore) (all []string) {
	for index := range uint64(10) {
		if entry := new(raft.Log); store.GetLog(index, entry) == nil {
			all = append(all, fmt.Sprint(index, "@", entry.Term))
		}
	}
	return all
}

func TestSnapshotLeavesNoEntryThatItDoesNotFollowFrom(t *testing.T) {
	for name, tc := range map[string]struct {
		terms []uint64
		want  []string
		exits bool // so only a start can be tested
	}{
		"the log has its entry":    {[]uint64{1, 2, 2, 2}, []string{"1@1", "2@2", "3@2", "4@2"}, false},
		"the log ends before it":   {[]uint64{1, 1}, []string{"3@2"}, false},
		"the log has another":      {[]uint64{1, 1, 1}, []string{"3@2"}, true},
		"the log has more of such": {[]uint64{1, 1, 1, 1}, []string{"3@2"}, true},
	} {
		for _, killed := range []bool{true, tc.exits} { // between the snapshot and the log's change
			store, files := logOf(t, tc.terms...), raft.NewInmemSnapshotStore()
			var snapshots raft.SnapshotStore = snapshotStore{files, store, new(sync.Mutex)}
			if killed {
				snapshots = files
			}
			sink, err := snapshots.Create(raft.SnapshotVersionMax, 3, 2, raft.Configuration{}, 1, nil)
			must(t, err)
			if must(t, sink.Close()); killed {
				_, err = newSnapshotStore(files, store)
				must(t, err)
			}
			if got := entriesOf(store); !slices.Equal(got, tc.want) {
				t.Errorf("%s, killed %t: the log is %v, want %v", name, killed, got, tc.want)
			}
		}
	}
}

func TestOvertakenSnapshotGivesThePlaceholderNoEntryBeforeIt(t *testing.T) {
	store := logOf(t, 1, 1, 1, 1, 1)
	snapshots, err := newSnapshotStore(raft.NewInmemSnapshotStore(), store)
	must(t, err)
	own, err := snapshots.Create(raft.SnapshotVersionMax, 5, 1, raft.Configuration{}, 1, nil)
	must(t, err)
	sent, err := snapshots.Create(raft.SnapshotVersionMax, 6, 1, raft.Configuration{}, 1, nil)
	must(t, err)
	must(t, sent.Close())
	if err, got := own.Close(), entriesOf(store); err == nil || !slices.Equal(got, []string{"6@1"}) {
		t.Errorf("Close returned %v, and the log is %v", err, got)
	}
}
