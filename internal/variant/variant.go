// Package variant holds the switches that let the benchmark run the library's
// own code in ways that no embedder should.
package variant

import (
	"context"
	"sync/atomic"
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

var off atomic.Uint32

// SetSyncRep chooses the changes for each syncrep.Primary that this process
// makes or opens from now on. The default is All.
func SetSyncRep(on Changes) { off.Store(uint32(All &^ on)) }

// SyncRep returns the changes that SetSyncRep chose.
func SyncRep() Changes { return All &^ Changes(off.Load()) }

// A Holder is a *procarray.Proc. It becomes one by embedding Hold.
type Holder interface{ hold() Hold }

// Hold runs a function under the proc array's shared lock.
type Hold func(ctx context.Context, during func()) error

func (h Hold) hold() Hold { return h }

// HoldShared runs during while proc holds its array's lock in shared mode, as
// a long snapshot would.
func HoldShared(ctx context.Context, proc Holder, during func()) error {
	return proc.hold()(ctx, during)
}
