package group

import (
	"math/bits"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/segment"
)

// leadKey stays the same for one lead.
func (c *core[T]) leadKey() uint64 {
	leader := c.state.leader.Load()
	if leader == 0 {
		return observe.NoKey
	}
	return uint64(leader)<<32 + c.state.leads.Load()
}

// NoteHolds is also run by a leader that has company or an Enter, and by the first member to
// arrive after a leader has collected. So a lone caller never reads the clock.
func (c *core[T]) NoteHolds() { c.state.leading.Note(c.leadKey()) }

// hasCompany follows collect. Either it sees a member's serial number, or that member
// finds the arrivals drained.
func (c *core[T]) hasCompany() bool {
	return len(c.batch.Items) > 1 || c.state.backlog.end != 0 || c.state.serials.Load() != c.state.backlog.cutoff
}

// countBatch is the leader's, given the batch's own error.
func (c *core[T]) countBatch(failure error) {
	state, size := c.state, len(c.batch.Items)
	state.sizes.Record(uint64(size))
	failed, why := size, failure
	if failure == nil {
		failed = 0
		for _, err := range c.errs.Items {
			if err != nil {
				failed, why = failed+1, err
			}
		}
	}
	if state.failedItems.Set(state.failedItems.Load() + uint64(failed)); failed < size || why == nil {
		state.failures.NoteSuccess()
	} else {
		state.failures.NoteFailure(size, new(primitive.KnownErrors{}.Encode(why)), failure != nil)
	}
}

func (c *core[T]) Figures(host park.Host) (f observe.Figures) {
	f.GroupSizes = new(observe.Histogram)
	c.state.sizes.AddTo(f.GroupSizes)
	f.Failures = c.state.failures.Figures()
	f.Failures.Items = c.state.failedItems.Load()
	var batch uint64
	for index, e := range c.entries.All() {
		phase := e.load().phase()
		if phase == taken || phase == abandoned {
			batch++
		}
		// A slot's next item waits until its abandoned one has run.
		if (phase == queued || phase == taken) && host.Owned(index, e.generation.Load()) || phase == abandoned && host.Asleep(index) {
			host.AddWaiter(&f, index)
		}
	}
	for i := range c.chunks {
		k := &c.chunks[i]
		phase, items := k.load().phase(), bits.OnesCount32(uint32(k.items.Load()))
		if phase == taken || phase == abandoned {
			batch += uint64(items)
		}
		if owner := k.owner.Load(); (phase == queued || phase == taken) && owner != 0 && host.IsOpen(park.Session(owner)) {
			f.AddWaiters(host.Opener(park.Session(owner)), max(items-int(k.left.Load()), 0))
		}
	}
	if leader := segment.Process(c.state.leader.Load()); leader != 0 {
		hold := observe.Hold{Role: observe.Batch, Process: leader, Count: batch, Age: c.state.leading.Age(c.leadKey())}
		if c.state.repairer.Load() == uint32(leader) {
			hold.Role = observe.Repairer
		} else if f.Waiters[leader] != 0 {
			f.AddWaiters(leader, -1) // itself
		}
		f.Holds = []observe.Hold{hold}
	}
	if c.state.broken.Load() {
		f.Broken = c.damageText()
	}
	return f
}
