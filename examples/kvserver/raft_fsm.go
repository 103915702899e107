//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/hashicorp/raft"
	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

// A proposal is a log entry: the writes of one node's batch. With none, it only marks
// the place in the log after which that batch may read.
//
// applyOnce needs each node's IDs in order, but a proposal can reach the log long after
// its sender has given up on it, or died. So one is accepted only if no other of its node
// has been accepted since it was made.
type proposal struct {
	Token  string // random, and the same each time that a writer proposes one batch
	Node   string
	After  uint64 // the log index of the last that was accepted from Node
	Writes []write
}

type write struct {
	ID      pipeline.ID
	Request []byte
}

// A result is what became of one proposal.
type result struct {
	token    string
	accepted bool
	replies  [][]byte
}

// A waiter hears of the proposals that have its token.
type waiter struct {
	token    string
	accepted chan [][]byte // has room for one
	refused  chan struct{} // likewise
}

// These keys of raftBucket hold log indexes. Entries up to the applied one are in the
// database already, and Raft offers them again after a start.
var appliedKey = []byte("applied")

func acceptedKey(node string) []byte { return []byte("accepted " + node) }

func loadIndex(tx *bolt.Tx, key []byte) uint64 {
	index, _ := binary.Uvarint(tx.Bucket(raftBucket).Get(key)) // 0 if there is none
	return index
}

func storeIndex(tx *bolt.Tx, key []byte, index uint64) error {
	return tx.Bucket(raftBucket).Put(key, binary.AppendUvarint(nil, index))
}

// An fsm is Raft's state machine, on the database.
type fsm struct {
	db     *bolt.DB
	waiter atomic.Pointer[waiter]
}

var _ raft.BatchingFSM = (*fsm)(nil)

func (f *fsm) Apply(entry *raft.Log) any { return f.ApplyBatch([]*raft.Log{entry})[0] }

func (f *fsm) ApplyBatch(entries []*raft.Log) []any {
	results, err := f.applyEntries(entries)
	if err != nil {
		// To go on would be to diverge. The next writer starts from the applied index.
		log.Fatal("cannot apply the log: ", err)
	}
	w := f.waiter.Load()
	for _, r := range results {
		switch {
		case w == nil || w.token != r.token:
		case r.accepted:
			offer(w.accepted, r.replies)
		default:
			offer(w.refused, struct{}{})
		}
	}
	return make([]any, len(entries))
}

func offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

// applyEntries uses one transaction, and syncs it only if something changed.
func (f *fsm) applyEntries(entries []*raft.Log) (results []result, err error) {
	tx, err := f.db.Begin(true)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }() // it fails only after Commit

	applied := loadIndex(tx, appliedKey)
	for _, entry := range entries {
		if entry.Type != raft.LogCommand || entry.Index <= applied {
			continue
		}
		r, err := applyEntry(tx, entry)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", entry.Index, err)
		}
		results = append(results, r)
	}
	if loadIndex(tx, appliedKey) == applied {
		return results, nil
	}
	return results, tx.Commit()
}

func applyEntry(tx *bolt.Tx, entry *raft.Log) (result, error) {
	var p proposal
	if err := gob.NewDecoder(bytes.NewReader(entry.Data)).Decode(&p); err != nil {
		return result{}, err
	}
	last := loadIndex(tx, acceptedKey(p.Node))
	if p.After > last {
		// Stopping could take down the majority, since either node may be the wrong one.
		log.Printf("this node and %s have diverged: only that one accepted entry %d", p.Node, p.After)
	}
	r := result{token: p.Token, accepted: len(p.Writes) == 0 || p.After == last}
	if !r.accepted || len(p.Writes) == 0 {
		return r, nil
	}
	for _, w := range p.Writes {
		reply, err := applyOnce(tx, p.Node, w.ID, w.Request)
		if err != nil {
			return result{}, err
		}
		r.replies = append(r.replies, reply)
	}
	return r, cmp.Or(storeIndex(tx, acceptedKey(p.Node), entry.Index), storeIndex(tx, appliedKey, entry.Index))
}

// encode makes p follow the last proposal of its node that this database knows of.
func (f *fsm) encode(p proposal) ([]byte, error) {
	var data bytes.Buffer
	err := f.db.View(func(tx *bolt.Tx) error {
		p.After = loadIndex(tx, acceptedKey(p.Node))
		return gob.NewEncoder(&data).Encode(p)
	})
	return data.Bytes(), err
}
