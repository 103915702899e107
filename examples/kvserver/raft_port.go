//go:build linux

package main

import (
	"crypto/sha256"
	"errors"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A connection between nodes opens with its purpose, and a digest of the cluster's
// identity. That guards against mistakes, and is no secret.
type purpose byte

const (
	forRaft purpose = iota
	forProposals
)

// A port is a node's listener, shared between Raft and forwarded proposals.
type port struct {
	listener net.Listener
	cluster  [sha256.Size]byte
	forRaft  chan net.Conn
	closed   chan struct{}
	close    func() error
}

var _ raft.StreamLayer = (*port)(nil)

func newPort(listener net.Listener, identity []byte) *port {
	p := &port{listener: listener, cluster: sha256.Sum256(identity), forRaft: make(chan net.Conn), closed: make(chan struct{})}
	p.close = sync.OnceValue(func() error { close(p.closed); return listener.Close() })
	return p
}

// serve accepts connections until Close.
func (p *port) serve(timeout time.Duration, receiveProposals func(io.Reader)) {
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			log.Fatal(err) // a node that cannot be reached needs another writer
		}
		go p.route(conn, timeout, receiveProposals)
	}
}

func (p *port) route(conn net.Conn, timeout time.Duration, receiveProposals func(io.Reader)) {
	var header [1 + sha256.Size]byte
	_ = conn.SetReadDeadline(time.Now().Add(timeout)) // it fails only if the read will
	_, err := io.ReadFull(conn, header[:])
	_ = conn.SetReadDeadline(time.Time{})
	switch {
	case err != nil:
	case [sha256.Size]byte(header[1:]) != p.cluster:
		log.Printf("refused %s: it is not a node that began from the same data and -raft-peers", conn.RemoteAddr())
	case purpose(header[0]) == forProposals:
		receiveProposals(conn)
	case purpose(header[0]) == forRaft:
		select {
		case p.forRaft <- conn:
			return
		case <-p.closed:
		}
	}
	conn.Close()
}

func (p *port) dial(addr raft.ServerAddress, why purpose, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", string(addr), timeout)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(append([]byte{byte(why)}, p.cluster[:]...)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (p *port) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return p.dial(addr, forRaft, timeout)
}

func (p *port) Accept() (net.Conn, error) {
	select {
	case conn := <-p.forRaft:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *port) Addr() net.Addr { return p.listener.Addr() }
func (p *port) Close() error   { return p.close() }
