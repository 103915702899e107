//go:build linux

package main

// These close two gaps in how hashicorp/raft v1.7.2 keeps its state.

import (
	"cmp"
	"errors"
	"log"
	"sync"

	"github.com/hashicorp/raft"
)

// A voteStore keeps a vote whole. Raft writes its term and then its candidate, so a death
// in between would give the new term's vote to the last candidate, with no look at its log.
type voteStore struct{ raft.StableStore }

func (s voteStore) SetUint64(key []byte, value uint64) error {
	if string(key) == "LastVoteTerm" {
		if err := s.Set([]byte("LastVoteCand"), []byte("nobody")); err != nil {
			return err
		}
	}
	return s.StableStore.SetUint64(key, value)
}

// A snapshotStore drops the log that a snapshot from the leader replaces. Raft keeps that, though it
// may hold entries that were never committed, and would send them on as committed if this node led.
type snapshotStore struct {
	raft.SnapshotStore
	log     raft.LogStore
	closing *sync.Mutex // this node's own snapshot can end beside the leader's
}

// newSnapshotStore finishes what a death has cut short.
func newSnapshotStore(snapshots raft.SnapshotStore, log raft.LogStore) (snapshotStore, error) {
	latest, err := snapshots.List()
	if len(latest) != 0 {
		_, err = joinLog(log, latest[0].Index, latest[0].Term)
	}
	return snapshotStore{snapshots, log, new(sync.Mutex)}, err
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, t)
	return snapshotSink{sink, s, index, term}, err
}

type snapshotSink struct {
	raft.SnapshotSink
	store       snapshotStore
	index, term uint64
}

func (s snapshotSink) Close() error {
	s.store.closing.Lock()
	defer s.store.closing.Unlock()
	// One that a later snapshot has overtaken would give that one's placeholder an entry before it.
	if first, err := s.store.log.FirstIndex(); err != nil || first > s.index {
		return errors.Join(cmp.Or(err, errors.New("a later snapshot has overtaken this one")), s.Cancel())
	}
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	conflicted, err := joinLog(s.store.log, s.index, s.term)
	if conflicted || err != nil {
		// Raft remembers where the log ended, and would refuse every later entry. The standby starts afresh.
		log.Fatal("making way for the next writer: ", cmp.Or(err, errors.New("a snapshot has replaced the log's end")))
	}
	return nil
}

// joinLog makes the log lead on from a snapshot, unless it has the snapshot's last entry. It reports
// whether it had another in that place, and so has lost its later ones too.
func joinLog(store raft.LogStore, index, term uint64) (conflicted bool, err error) {
	var entry raft.Log
	err = store.GetLog(index, &entry)
	through := index
	switch {
	case err == nil && entry.Term == term:
		return false, nil
	case err == nil:
		conflicted = true
		through, err = store.LastIndex()
	case errors.Is(err, raft.ErrLogNotFound):
		err = nil
	}
	if err == nil {
		err = store.DeleteRange(0, through)
	}
	if err == nil {
		// Raft checks the next entry against this one. It never sends it on, as it lacks the one before.
		err = store.StoreLog(&raft.Log{Index: index, Term: term, Type: raft.LogNoop})
	}
	return conflicted, err
}
