package procarray

import (
	"context"
	"iter"
	"slices"

	"github.com/wakeup/wakeup/internal/pause"
)

// A Snapshot says which transactions had ended at one moment. The zero
// Snapshot sees nothing. It may be read by many goroutines, but not while it is
// being taken again; copies share memory, so take each into its own variable.
type Snapshot struct {
	xmin, xmax ID
	own        ID
	running    []ID // below xmax, without own, in no order

	taker       *Proc
	completions uint64 // the array's, when it was scanned
}

// Snapshot takes a snapshot into snap, reusing its memory. If p took snap last
// and no transaction has ended since, the array is not scanned.
//
// It holds [Array.OldestXmin] back until p's transaction ends.
func (p *Proc) Snapshot(ctx context.Context, snap *Snapshot) error {
	if p.ending {
		return ErrEnding
	}
	if p.slot == nil {
		return ErrClosed
	}
	c := p.core
	return c.read(ctx, p.slot, func() {
		if snap.own = p.id; snap.taker != p || snap.completions != c.state.completions {
			c.scan(snap)
			snap.taker, snap.completions = p, c.state.completions
		}
		pause.At("procarray.snapshot.scanned")
		// Under the lock, or the oldest transaction could end first and the
		// horizon pass this snapshot by. An earlier xmin is no later; keep it.
		if p.member.xmin.Load() == 0 {
			p.member.xmin.Store(uint64(snap.xmin))
		}
	})
}

func (c *core) scan(snap *Snapshot) {
	xmax := ID(c.state.xmax.Load())
	xmin, running := xmax, snap.running[:0]
	for _, id := range c.runningIDs() {
		xmin = min(xmin, id)
		if id < xmax && id != snap.own {
			running = append(running, id)
		}
	}
	snap.xmin, snap.xmax, snap.running = xmin, xmax, running
}

// Xmin returns the oldest ID that was running, or Xmax. All below it had ended.
func (s *Snapshot) Xmin() ID { return s.xmin }

// Xmax returns one more than the latest ID that had ended.
func (s *Snapshot) Xmax() ID { return s.xmax }

// Running yields the running IDs below Xmax, other than the taker's, in no order.
func (s *Snapshot) Running() iter.Seq[ID] { return slices.Values(s.running) }

// Visible reports whether the transaction had ended, by commit or abort. The
// taker's own is still running, so it is not visible. For IDs between Xmin and
// Xmax it searches the running ones in turn.
func (s *Snapshot) Visible(id ID) bool {
	return id != 0 && (id < s.xmin || id < s.xmax && id != s.own && !slices.Contains(s.running, id))
}
