//go:build linux

package main

import (
	"net"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func newTestTransport(t *testing.T) transport {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := newPort(listener, nil)
	go p.serve(patience, nil)
	trans := newTransport(p, patience, hclog.NewNullLogger())
	t.Cleanup(func() { trans.Close() })
	return trans
}

func TestFollowerDoesNotCommitWhatADeposedLeaderLeft(t *testing.T) {
	leader, trans, store := newTestTransport(t), newTestTransport(t), raft.NewInmemStore()
	cfg, _ := raftOptions{addr: "follower", timeout: time.Hour}.config(hclog.NewNullLogger())
	follower, err := raft.NewRaft(cfg, newFSM(t), store, store, raft.NewInmemSnapshotStore(), trans)
	must(t, err)
	defer func() { must(t, follower.Shutdown().Error()) }()

	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	for _, request := range []raft.AppendEntriesRequest{
		{RPCHeader: header, Term: 1, Entries: []*raft.Log{{Index: 1, Term: 1, Type: raft.LogNoop}, {Index: 2, Term: 1, Type: raft.LogNoop}}},
		// The next leader has committed an entry 2 of its own, and has yet to send it.
		{RPCHeader: header, Term: 2, PrevLogEntry: 1, PrevLogTerm: 1, LeaderCommitIndex: 2},
	} {
		var response raft.AppendEntriesResponse
		if err := leader.AppendEntries("follower", trans.LocalAddr(), &request, &response); err != nil || !response.Success {
			t.Fatalf("term %d: %+v, %v", request.Term, response, err)
		}
	}
	if index := follower.CommitIndex(); index != 1 {
		t.Errorf("the follower committed up to %d", index)
	}
}

func TestHeartbeatGoesThroughTheMainLoop(t *testing.T) {
	leader, follower := newTestTransport(t), newTestTransport(t)
	follower.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{}, nil) })
	go func() {
		select {
		case rpc := <-follower.Consumer():
			rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
		case <-t.Context().Done():
		}
	}()
	var response raft.AppendEntriesResponse
	heartbeat := raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("leader")}, Term: 1}
	if err := leader.AppendEntries("follower", follower.LocalAddr(), &heartbeat, &response); err != nil || !response.Success {
		t.Errorf("it took the fast path: %v", err)
	}
}
