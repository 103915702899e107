package park

// This file takes runs of slots that have fallen out of use out of the scans; see table.Sparse.
// A run is pruned by the release that empties it, by the repair that does, and after a departure.
// A returning borrower's release prunes nothing, so its run stays until the next of those.

import (
	"github.com/wakeup/wakeup/internal/table"
)

// everySlot reports whether ok is true of each slot of a run.
func (f *fixed) everySlot(run uint32, ok func(index uint32) bool) bool {
	for index := run * table.RunSlots; index < min((run+1)*table.RunSlots, f.capacity); index++ {
		if !ok(index) {
			return false
		}
	}
	return true
}

func (f *fixed) isFree(index uint32) bool { return f.set.cells.At(index).process() == 0 }

// prune takes a run out of one region's scans, if it has no owners and nothing is left in it.
func (h *shared) prune(r *repair, run uint32) {
	if r.Runs == nil || !h.free.HasRun(run) {
		return
	}
	r.Runs.Prune(run, func() bool { return h.everySlot(run, h.isFree) && h.everySlot(run, r.idle) })
}

// pruneRun takes a run out of the scans of every region that this process has open.
func (h *shared) pruneRun(run uint32) {
	for _, r := range h.allRepairs() {
		h.prune(r, run)
	}
}

// pruneRegions takes every run that it can out of those regions' scans.
func (h *shared) pruneRegions(repairs ...*repair) {
	for _, r := range repairs {
		if r.Runs != nil {
			for run := range r.Runs.All() {
				h.prune(r, run)
			}
		}
	}
}
