//go:build linux

package main

import (
	"crypto/rand"
	"encoding/gob"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/wakeup/wakeup/pipeline"
)

// answer commits a batch's writes, and then reads this node's own database. That has by
// then applied an entry that was made after the reads arrived, so they are linearizable.
func (n *node) answer(b pipeline.Batch) error {
	reads, writes := partition(b)
	p := proposal{Token: rand.Text(), Node: n.opts.addr}
	for _, i := range writes {
		p.Writes = append(p.Writes, write{b.ID(i), b.Request(i)})
	}
	var last time.Time
	for i := range b.Len() {
		if deadline, _ := b.Deadline(i); deadline.After(last) { // a worker always sets one
			last = deadline
		}
	}
	replies, err := n.commit(p, last)
	if err != nil {
		return err
	}
	for j, i := range writes {
		if err := b.Reply(i, replies[j]); err != nil {
			return err
		}
	}
	return answerReads(n.fsm.db, b, reads)
}

// commit proposes p until this node's state machine has accepted it. Only that counts as
// an outcome, since an entry that Raft reported as failed may still be committed.
func (n *node) commit(p proposal, deadline time.Time) ([][]byte, error) {
	w := &waiter{p.Token, make(chan [][]byte, 1), make(chan struct{}, 1)}
	n.fsm.waiter.Store(w)
	for time.Now().Before(deadline) {
		data, err := n.fsm.encode(p)
		if err != nil {
			return nil, err
		}
		n.propose(data)
		select {
		case replies := <-w.accepted:
			return replies, nil
		case <-w.refused:
		case <-n.newLeader:
			n.hangUp()
		case <-time.After(min(n.opts.timeout, time.Until(deadline))):
			n.hangUp()
		}
	}
	return nil, errExpired
}

// An uplink forwards proposals to the Raft leader. Nothing comes back on it.
type uplink struct {
	conn net.Conn
	out  *gob.Encoder
}

// propose makes one attempt to put data in the log.
func (n *node) propose(data []byte) {
	addr, id := n.raft.LeaderWithID()
	if id == raft.ServerID(n.opts.addr) {
		n.raft.Apply(data, n.opts.timeout)
		return
	}
	if n.uplink == nil && id != "" {
		if conn, err := n.port.dial(addr, forProposals, n.opts.timeout); err == nil {
			n.uplink = &uplink{conn, gob.NewEncoder(conn)}
		}
	}
	if u := n.uplink; u != nil && (u.conn.SetDeadline(time.Now().Add(n.opts.ioTimeout())) != nil || u.out.Encode(data) != nil) {
		n.hangUp()
	}
}

func (n *node) hangUp() {
	if n.uplink != nil {
		n.uplink.conn.Close()
		n.uplink = nil
	}
}

// receiveProposals is the other end of an uplink. If this node no longer leads, Raft
// drops them, and their sender tries again.
func (n *node) receiveProposals(conn io.Reader) {
	for in := gob.NewDecoder(conn); ; {
		var data []byte
		if in.Decode(&data) != nil {
			return
		}
		n.raft.Apply(data, n.opts.timeout)
	}
}
