package procarray

// A segment may outlive its service, whose log may since have gone past the array.

import (
	"context"

	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

// shouldSkip reads xmax, which is the last that skipToFirstID writes.
func (c *core) shouldSkip() bool {
	if ID(c.state.xmax.Load()) >= c.cfg.FirstID || c.host.Alive(shm.Process(c.state.decider.Load())) {
		return false
	}
	for index, m := range c.members.All() {
		if generation := m.generation.Load(); generation%2 == 1 && c.host.Owned(index, generation) {
			return false
		}
	}
	return true
}

// skipToFirstID takes no context, since nobody keeps the locks of an array that is
// not in use. It holds both, so that no ID is on its way into the array.
func (c *core) skipToFirstID(call park.Call) error {
	if err := c.idLock.Lock(context.Background(), call, exclusiveClass); err != nil {
		return err
	}
	defer c.idLock.UnlockAndWake()
	if err := c.lock.Lock(context.Background(), call, exclusiveClass); err != nil {
		return err
	}
	defer c.lock.UnlockAndWake()
	first := uint64(c.cfg.FirstID)
	c.state.nextID.Store(max(c.state.nextID.Load(), first))
	pause.At("procarray.start.skipping")
	c.state.completions++
	c.state.xmax.Store(max(c.state.xmax.Load(), first))
	c.state.decider.Store(uint32(c.host.Self()))
	return nil
}
