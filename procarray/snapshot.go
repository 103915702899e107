package procarray

import (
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
// It holds [Array.OldestXmin] back until p's transaction ends.
func (p *Proc) Snapshot(ctx context.Context, snap *Snapshot) error {
	if p.ending {
		return ErrEnding
	}
	return p.slot.Call(func(call park.Call) error {
		if err := p.core.doubts.refusal(); err != nil {
			return err
		}
		if err := p.core.lock.RLock(ctx, call, sharedClass); err != nil {
			return err
		}
		defer p.core.lock.RUnlock()
		p.snapshot(snap)
		return nil
	})
}

// snapshot needs the shared lock.
func (p *Proc) snapshot(snap *Snapshot) {
	c := p.core
	if snap.own = p.id; snap.taker != p || snap.completions != c.state.completions {
		snap.running.copyFrom(c.gaps.set())
		snap.xmax = ID(c.state.xmax.Load())
		snap.xmin = snap.running.lowest(snap.xmax)
		snap.taker, snap.completions = p, c.state.completions
	}
	hook.At("procarray.snapshot.copied")
	// Under the lock, or the oldest transaction could end first and the
	// horizon pass this snapshot by. An earlier xmin is no later; keep it.
	if p.member.xmin.Load() == 0 {
		p.member.xmin.Store(uint64(snap.xmin))
	}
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
