//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const scarceSlots = 2

// scarce is a set with too few slots for its callers.
type scarce struct {
	set      *sema.Set
	registry *cond.Registry
}

func openScarce(seg *shm.Segment) scarce {
	set := must(sema.OpenSet(seg, "scarce", sema.SetConfig{Slots: scarceSlots, WaitForSlots: true}))
	return scarce{set, must(cond.Open(set, "scarce registry"))}
}

// awaitSlot owns a scarce slot, or borrows one, for a moment.
func (a *actor) awaitSlot(ctx context.Context) {
	if rand.N(2) == 0 {
		looks := 0
		ok(a.scarce.registry.Wait(ctx, func() bool { linger(); looks++; return looks > 1 }), timeout)
		return
	}
	slot, err := a.scarce.set.AcquireContext(ctx, sema.Auto)
	if !ok(err, timeout) {
		return
	}
	owner := &a.ledger.scarceOwners[slot.ID().Index()]
	require(!a.seg.Alive(shm.Process(owner.Swap(uint32(a.seg.Self())))), "a slot has one owner")
	linger()
	owner.Store(0)
	ok(slot.Release())
}

func (s scarce) countSlots() error {
	for free := range scarceSlots {
		if _, err := s.set.Acquire(sema.Goroutine); errors.Is(err, sema.ErrNoSlots) {
			return fmt.Errorf("%d of %d scarce slots have leaked", scarceSlots-free, scarceSlots)
		}
	}
	return nil
}
