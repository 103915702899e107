package primitive

// This file lets the benchmark and the tests run one primitive in ways that no embedder
// should. It has no state: each function acts on the primitive that it is given.

import (
	"context"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/sema"
)

// Changes is a set of the four changes that move work out of the sync-rep lock.
type Changes uint32

// The changes, and the sets of none and of all.
const (
	WakeAfterUnlock Changes = 1 << iota
	ComputeBeforeLock
	ReleasePerDrain
	Watermark

	Base Changes = 0
	All          = WakeAfterUnlock | ComputeBeforeLock | ReleasePerDrain | Watermark
)

// primaryVariants is the core of a syncrep.Primary.
type primaryVariants interface{ UseOnly(Changes) }

// UseOnly turns off the other changes in a *syncrep.Primary that has not been
// used yet, in this process.
func UseOnly(primary observe.Source, on Changes) { observe.Core(primary).(primaryVariants).UseOnly(on) }

// arrayVariants is the core of a procarray.Array.
type arrayVariants interface {
	HoldShared(ctx context.Context, slot *sema.Slot, during func()) error
	DelayLock(wait func())
}

// DelayLock has every commit on a *procarray.Array that has not been used yet find the lock
// busy, and each group's leader call wait before it gets the lock.
func DelayLock(array observe.Source, wait func()) {
	observe.Core(array).(arrayVariants).DelayLock(wait)
}

// HoldShared runs during with a *procarray.Array's lock held in shared mode, as
// a long snapshot would. It waits on slot or, if that is nil, on a borrowed one.
func HoldShared(ctx context.Context, array observe.Source, slot *sema.Slot, during func()) error {
	return observe.Core(array).(arrayVariants).HoldShared(ctx, slot, during)
}

// groupVariants is the core of a group.Group.
type groupVariants interface{ GatherFrom(callers int32) }

// GatherFrom has a *group.Group that can gather, and has not been used yet, do so once that
// many of this process's callers have entries of their own. It lets a test do without a crowd.
func GatherFrom(group observe.Source, callers int32) {
	observe.Core(group).(groupVariants).GatherFrom(callers)
}
