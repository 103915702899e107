//go:build linux

package peer

import (
	"context"
	"fmt"
)

// An inbox is where a client's goroutine waits for its acknowledgement.
type inbox chan struct{}

// inboxes are those of one process's clients.
type inboxes struct {
	first int
	boxes []inbox
}

func newInboxes(first, end int) inboxes {
	boxes := make([]inbox, end-first)
	for i := range boxes {
		boxes[i] = make(inbox, 1)
	}
	return inboxes{first, boxes}
}

func (in inboxes) of(client int) inbox { return in.boxes[client-in.first] }

func (in inboxes) deliver(client int) error {
	select {
	case in.of(client) <- struct{}{}:
		return nil
	default:
		return fmt.Errorf("client %d was acknowledged twice", client)
	}
}

func (in inbox) wait(ctx context.Context) error {
	select {
	case <-in:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in inbox) Surplus() bool { return len(in) > 0 }
