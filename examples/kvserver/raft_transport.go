//go:build linux

package main

import (
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A transport closes two ways in which hashicorp/raft v1.7.2 can make a node apply an entry
// that was never committed.
type transport struct{ *raft.NetworkTransport }

func newTransport(stream raft.StreamLayer, timeout time.Duration, logger hclog.Logger) transport {
	return transport{raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, Logger: logger, Timeout: timeout, MaxPool: 2,
		MaxRPCsInFlight: 1, // a pipelined request would not pass through AppendEntries
	})}
}

// SetHeartbeatHandler leaves heartbeats to Raft's main loop. Handled beside it, one can raise
// the term of a deposed leader, which then writes its own entries with its successor's term.
// See https://github.com/hashicorp/raft/issues/695.
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries commits no further than the request shows the two logs to agree. A follower
// commits up to the end of its own log, which may hold what a deposed leader left there.
func (t transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	capped := *request
	capped.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	return t.NetworkTransport.AppendEntries(id, addr, &capped, response)
}
