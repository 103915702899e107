//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// raftOptions turn replication on if addr is set. A node's address is also its name.
type raftOptions struct {
	addr     string
	peers    []string // sorted, with addr among them
	timeout  time.Duration
	snapshot uint64
}

func (o *raftOptions) register(flags *flag.FlagSet) {
	flags.StringVar(&o.addr, "raft", "", "replicate, and listen for other nodes at this `address`; there is no authentication")
	flags.Func("raft-peers", "the -raft `addresses` of all the nodes, this one too, with commas between", func(list string) error {
		o.peers = slices.Sorted(strings.SplitSeq(list, ","))
		return nil
	})
	flags.DurationVar(&o.timeout, "raft-timeout", time.Second, "call an election after this long with no Raft leader")
	flags.Uint64Var(&o.snapshot, "raft-snapshot", 8192, "take a snapshot after this many log `entries`, and keep as many")
}

func (o raftOptions) check() error {
	for i, peer := range o.peers {
		if host, port, err := net.SplitHostPort(peer); err != nil || host == "" || port == "" || port == "0" {
			return fmt.Errorf("-raft-peers: %q is not a host and a port", peer)
		}
		if i > 0 && peer == o.peers[i-1] {
			return fmt.Errorf("-raft-peers names %s twice", peer)
		}
	}
	switch {
	case (o.addr != "" || o.peers != nil) && !slices.Contains(o.peers, o.addr):
		return errors.New("-raft must be one of -raft-peers")
	case o.timeout < 10*time.Millisecond:
		return errors.New("-raft-timeout must be at least 10ms")
	case o.snapshot == 0:
		return errors.New("-raft-snapshot must be positive")
	}
	return nil
}

// ioTimeout bounds one exchange with a node that has stopped.
func (o raftOptions) ioTimeout() time.Duration { return 5 * o.timeout }
