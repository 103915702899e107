package wake

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/uring"
)

// Rings count against RLIMIT_MEMLOCK, which all of a user's processes share, so
// a ring is only as large as its batches have needed.
const (
	minRingEntries = 32   // two pages
	maxRingEntries = 4096 // about 340 KiB; a larger batch takes several calls
)

// growingRing is a ring that opens on first use and is replaced by a larger one
// when a batch outgrows it.
type growingRing struct {
	ring    *uring.Ring
	stunted bool // growth failed, and is not worth a system call on every flush
}

// openAndProbe tries each operation, and returns why it does not work.
func (g *growingRing) openAndProbe() (wakesErr, pipesErr error) {
	if err := g.reserve(minRingEntries); err != nil {
		return err, err
	}
	return g.ring.Probe(), g.ring.ProbePipes()
}

func (g *growingRing) submit(wakes []uring.Wake, pipes []int) (uring.Result, error) {
	if err := g.reserve(min(len(wakes)+len(pipes), maxRingEntries)); err != nil {
		return uring.Result{}, err
	}
	return g.ring.SubmitWithPipes(wakes, pipes)
}

// reserve tries for a ring of n entries, and fails only if there is to be none
// of any size.
func (g *growingRing) reserve(n int) (err error) {
	if g.ring != nil && (n <= g.ring.Entries() || g.stunted) {
		return nil
	}
	if n > minRingEntries {
		if larger, err := uring.New(n); err == nil {
			_ = g.close() // the old ring is empty, so nothing can be lost with it
			g.ring = larger
			return nil
		}
		g.stunted = true
	}
	if g.ring == nil {
		g.ring, err = uring.New(minRingEntries)
	}
	return err
}

func (g *growingRing) close() error {
	ring := g.ring
	if ring == nil {
		return nil
	}
	g.ring = nil
	return ring.Close()
}

// ringWorks remembers a successful probe. A failure is not remembered, since a
// resource limit may pass.
var ringWorks atomic.Bool

// probe is openAndProbe, but keeps no ring.
func probe() (wakesErr, pipesErr error) {
	healthy := hook.ActiveRingFaults() == nil
	if healthy && ringWorks.Load() {
		return nil, nil
	}
	var trial growingRing
	wakesErr, pipesErr = trial.openAndProbe()
	_ = trial.close() // it is empty
	if healthy {
		ringWorks.Store(wakesErr == nil && pipesErr == nil)
	}
	return wakesErr, pipesErr
}
