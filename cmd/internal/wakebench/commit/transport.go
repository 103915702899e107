//go:build linux

package commit

import (
	"context"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

// A Transport is a way to queue a commit, await it and acknowledge it, with no
// request or reply. One that has them is a [Carrier].
type Transport interface {
	// Size returns how many bytes of the segment the transport needs.
	Size(spec wakebench.Spec) (int, error)
	// Open is called in every process, first in the leader's.
	Open(env *wakebench.Env) (Link, error)
}

// A Link is one process's end of a Transport.
type Link interface {
	// Waiter makes the end of the client with the given index.
	Waiter(client int) (Waiter, error)
	// Acknowledger makes the leader's end.
	Acknowledger() (Acknowledger, error)
	Close() error
}

// A Waiter is one client's end of a Link.
type Waiter interface {
	// Commit queues a commit and blocks until it is acknowledged.
	Commit(ctx context.Context) error
	// Surplus reports whether the waiter holds an acknowledgement that no
	// commit has consumed. It is called once, after the leader has stopped.
	Surplus() bool
}

// An Acknowledger is the leader's end of a Link.
type Acknowledger interface {
	// Take appends to group the clients whose commits are queued, blocking
	// until there is one or ctx ends. Every call gets the same context.
	Take(ctx context.Context, group []uint32) ([]uint32, error)
	// Acknowledge releases the group that Take last returned. Its duration is
	// reported as the leader's cost.
	Acknowledge(group []uint32) error
	// Describe is as in [wakebench.Leader], and may be called at any time.
	Describe(client int) string
}
