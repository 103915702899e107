package procarray

// A snapshot is read as under a sequence lock, so a reader that is preempted holds nobody up. It
// reads the count of completions, finds no writer, copies, finds none again, and finds the same
// count. A writer that overlapped the copy would have been seen, or have raised the count. Only
// a reader that keeps failing takes the lock, in shared mode, and so can sleep behind a writer.

import (
	"cmp"
	"context"
	"iter"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// A Snapshot says which transactions had ended at one moment. The zero
// Snapshot sees nothing. It may be read by many goroutines, but not while it is
// being taken again; copies share memory, so take each into its own variable.
//
// It takes about two bits for each running transaction, and up to 16 bytes for one that
// is far older than the rest.
type Snapshot struct {
	xmin, xmax ID
	own        ID
	running    idSet // below xmax

	taker       *Proc
	completions uint64 // the array's, when it was copied
}

// Snapshot takes a snapshot into snap, reusing its memory. If p took snap last
// and no transaction has ended since, nothing is copied.
//
// It holds [Array.OldestXmin] back until p's transaction ends, or until [Proc.ReleaseSnapshot].
// It takes no lock unless commits keep it from a clean copy, and ctx covers only the wait
// for that. If it fails, snap is as it was, or else the zero Snapshot.
func (p *Proc) Snapshot(ctx context.Context, snap *Snapshot) error {
	if p.ending {
		return ErrEnding
	}
	return p.slot.Call(func(call park.Call) error {
		if err := p.core.doubts.refusal(); err != nil {
			return err
		}
		if p.snapshotSoon(snap) {
			return nil
		}
		if err := p.core.lock.RLock(ctx, call, sharedClass); err != nil {
			return err
		}
		defer p.core.lock.RUnlock()
		p.copy(snap, p.core.state.completions.Load(), ID(p.member.xmin.Load()))
		return nil
	})
}

// ReleaseSnapshot gives up every snapshot that p has taken, so that they no longer hold
// [Array.OldestXmin] back. A READ COMMITTED transaction calls it after each statement. The
// transaction stays open, and if it has an ID, OldestXmin still does not pass that.
//
// Those snapshots still answer as they did, but the row versions that they need may be
// vacuumed at once, so take a new one before reading again. It takes no lock and never waits. With no
// snapshot, or once p has left or its set is closed, it does nothing.
func (p *Proc) ReleaseSnapshot() {
	_ = p.slot.Call(func(park.Call) error { // after Leave, the member may be another's
		p.member.xmin.Store(0)
		return nil
	})
}

// snapshotSoon reports false if writers keep getting in the way, or one stays.
func (p *Proc) snapshotSoon(snap *Snapshot) bool {
	const looks, copies = 300, 4
	c, xmin := p.core, ID(p.member.xmin.Load())
	for look, copied := 0, 0; look < looks && copied < copies; look++ {
		completions := c.state.completions.Load()
		if !c.lock.Settled() {
			continue
		}
		hook.At("procarray.snapshot.begun")
		p.copy(snap, completions, xmin)
		hook.At("procarray.snapshot.shown")
		if c.lock.Settled() && c.state.completions.Load() == completions {
			c.host.SyncRace()
			return true
		}
		// It may be nonsense, and the call may yet fail.
		*snap = Snapshot{running: idSet{old: snap.running.old[:0], recent: snap.running.recent[:0]}}
		p.member.xmin.Store(uint64(xmin))
		copied++
	}
	return false
}

// copy reads the array, and shows the transaction's xmin: the one given, which is no later, or else the snapshot's.
func (p *Proc) copy(snap *Snapshot, completions uint64, xmin ID) {
	c := p.core
	if snap.own = p.id; snap.taker != p || snap.completions != completions {
		c.gaps.copyTo(&snap.running)
		hook.At("procarray.snapshot.listed")
		snap.xmax = ID(c.state.xmax.Load())
		snap.xmin = snap.running.lowest(snap.xmax)
		snap.taker, snap.completions = p, completions
	}
	hook.At("procarray.snapshot.copied")
	// Before any transaction ends, or the horizon could pass this snapshot by. The
	// store also keeps the reads above from coming after the caller's second look.
	p.member.xmin.Store(uint64(cmp.Or(xmin, snap.xmin)))
}

// Xmin returns the oldest ID that was running, or Xmax. All below it had ended.
func (s *Snapshot) Xmin() ID { return s.xmin }

// Xmax returns one more than the latest ID that had ended.
func (s *Snapshot) Xmax() ID { return s.xmax }

// Running yields the running IDs below Xmax, other than the taker's, in no order.
func (s *Snapshot) Running() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for id := range s.running.all() {
			if id != s.own && !yield(id) {
				return
			}
		}
	}
}

// Visible reports whether the transaction had ended, by commit or abort. The
// taker's own is still running, so it is not visible.
//
// It tests one bit. For an ID among transactions that are far older than the rest, it
// first makes a binary search of those.
func (s *Snapshot) Visible(id ID) bool {
	return id != 0 && (id < s.xmin || id < s.xmax && !s.running.has(id))
}
