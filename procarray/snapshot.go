package procarray

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/wakeup/wakeup/internal/park"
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
	return p.slot.Call(func(call park.Call) error {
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
		c.fill(snap)
		snap.taker, snap.completions = p, c.state.completions
	}
	pause.At("procarray.snapshot.scanned")
	// Under the lock, or the oldest transaction could end first and the
	// horizon pass this snapshot by. An earlier xmin is no later; keep it.
	if p.member.xmin.Load() == 0 {
		p.member.xmin.Store(uint64(snap.xmin))
	}
}

// A sharedScan is this process's latest long scan. While a group waits for the
// lock nothing ends, and each new member would otherwise scan all the earlier
// ones, only to find the same few IDs below xmax.
type sharedScan struct {
	validAt atomic.Uint64          // the array's completions + 1; changes under mu
	mu      sync.Mutex             // only ever tried, since scanning is always an option
	result  weak.Pointer[Snapshot] // with nobody's own ID left out; weak, as it can be large
}

// longScan is how many running IDs make a scan worth sharing.
const longScan = 32

// fill needs the shared lock.
func (c *core) fill(snap *Snapshot) {
	latest, now := &c.latest, c.state.completions+1
	if !latest.load(now, snap) && c.scan(snap) >= longScan {
		latest.store(now, snap)
	}
	if snap.own != 0 && snap.own < snap.xmax {
		snap.running = slices.DeleteFunc(snap.running, func(id ID) bool { return id == snap.own })
	}
}

func (l *sharedScan) load(now uint64, snap *Snapshot) bool {
	if l.validAt.Load() != now || !l.mu.TryLock() {
		return false
	}
	defer l.mu.Unlock()
	result := l.result.Value()
	if result != nil {
		snap.copyFrom(result)
	}
	return result != nil
}

func (l *sharedScan) store(now uint64, snap *Snapshot) {
	if !l.mu.TryLock() {
		return
	}
	defer l.mu.Unlock()
	result := l.result.Value()
	if result == nil {
		result = new(Snapshot)
		l.result = weak.Make(result)
	}
	result.copyFrom(snap)
	l.validAt.Store(now)
}

func (s *Snapshot) copyFrom(other *Snapshot) {
	s.xmin, s.xmax, s.running = other.xmin, other.xmax, append(s.running[:0], other.running...)
}

// scan returns how many transactions are running.
func (c *core) scan(snap *Snapshot) (count int) {
	xmax := ID(c.state.xmax.Load())
	xmin, running := xmax, snap.running[:0]
	for _, id := range c.runningIDs() {
		count++
		if id < xmax {
			xmin, running = min(xmin, id), append(running, id)
		}
	}
	snap.xmin, snap.xmax, snap.running = xmin, xmax, running
	return count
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
