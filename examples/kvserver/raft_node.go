//go:build linux

package main

import (
	"context"
	"errors"
	"log"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

// A node is this machine's member of the cluster. It lives in whichever writer leads
// the pipeline, so to Raft a change of writer is a restart.
type node struct {
	opts      raftOptions
	raft      *raft.Raft
	fsm       *fsm
	port      *port
	newLeader chan raft.Observation // holds a value once the Raft leader has changed
	uplink    *uplink               // nil if there is none
}

// serveReplicated runs the node, and answers batches through it until ctx ends.
func serveReplicated(ctx context.Context, opts options, leader *pipeline.Leader, db *bolt.DB) error {
	identity, err := identityOf(db)
	if err != nil {
		return err
	}
	store, err := openLog(opts)
	if err != nil {
		return err
	}
	defer store.Close()
	logger := hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Warn, DisableTime: true})
	files, err := raft.NewFileSnapshotStoreWithLogger(raftDir(opts), 1, logger)
	if err != nil {
		return err
	}
	snapshots, err := newSnapshotStore(files, store)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(inheritedListener())
	if err != nil {
		return err
	}
	n := &node{opts: opts.raft, fsm: &fsm{db: db}, port: newPort(listener, identity), newLeader: make(chan raft.Observation, 1)}
	transport := newTransport(n.port, n.opts.ioTimeout(), logger)
	defer transport.Close()

	cfg, members := n.opts.config(logger)
	if err := raft.BootstrapCluster(cfg, store, store, snapshots, transport, members); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	if n.raft, err = raft.NewRaft(cfg, n.fsm, store, voteStore{store}, snapshots, transport); err != nil {
		return err
	}
	defer n.stop()
	n.raft.RegisterObserver(raft.NewObserver(n.newLeader, false, func(o *raft.Observation) bool {
		change, ok := o.Data.(raft.LeaderObservation)
		if ok && change.LeaderID != "" {
			log.Printf("the Raft leader of term %d is %s", o.Raft.CurrentTerm(), change.LeaderID)
		}
		return ok
	}))
	go n.port.serve(n.opts.ioTimeout(), n.receiveProposals)
	return leader.Serve(ctx, n.answer)
}

func (o raftOptions) config(logger hclog.Logger) (cfg *raft.Config, members raft.Configuration) {
	cfg = raft.DefaultConfig()
	cfg.LocalID, cfg.Logger = raft.ServerID(o.addr), logger
	cfg.HeartbeatTimeout, cfg.ElectionTimeout, cfg.LeaderLeaseTimeout = o.timeout, o.timeout, o.timeout
	cfg.SnapshotInterval, cfg.SnapshotThreshold, cfg.TrailingLogs = o.timeout, o.snapshot, o.snapshot
	cfg.CommitTimeout = 5 * time.Millisecond // a follower's callers wait this long to hear of a commit
	cfg.MaxAppendEntries = 16                // each can be a whole batch
	for _, peer := range o.peers {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(peer), Address: raft.ServerAddress(peer)})
	}
	return cfg, members
}

func (n *node) stop() {
	// This spares the others an election timeout. On a follower it fails at once.
	_ = n.raft.LeadershipTransfer().Error()
	_ = n.raft.Shutdown().Error() // it never fails
	n.hangUp()
}
