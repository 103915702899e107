//go:build linux

package replay

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/sema"
)

// A kind of sender is named by the position that it follows.
type kind uint8

const (
	logical kind = iota
	physical
	kinds
)

// A senderSlot is what a scan visits, whether or not a sender has it.
type senderSlot struct {
	mu    sync.Mutex
	owner sema.ID // zero if free; guarded by mu, as is kind
	kind  kind
	// latch spares a sender that is already awake any more posts, as
	// PostgreSQL's does.
	latch atomic.Bool
}

func (in *instance) scan(k kind) error {
	for i := range in.slots {
		s := &in.slots[i]
		s.mu.Lock()
		owner, concerned := s.owner, s.kind == k
		s.mu.Unlock()
		if owner != 0 && concerned && !s.latch.Load() && !s.latch.Swap(true) {
			if err := in.set.Post(owner); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *senderSlot) occupy(owner sema.ID, k kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owner, s.kind = owner, k
}

// wait sleeps on the slot's latch until done reports true.
func (s *senderSlot) wait(ctx context.Context, slot *sema.Slot, done func() bool) error {
	for !done() {
		if err := slot.Wait(ctx); err != nil {
			return err
		}
		s.latch.Store(false) // before the next look, or a move between them is missed
	}
	return nil
}
