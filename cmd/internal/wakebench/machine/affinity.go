//go:build linux

package machine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// affinity returns the IDs of a thread's processors, in rising order.
func affinity(thread int) (ids []int, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(thread, &set); err != nil {
		return nil, fmt.Errorf("sched_getaffinity: %w", err)
	}
	for id := 0; len(ids) < set.Count(); id++ {
		if set.IsSet(id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Confine moves every thread of this process to the processors. The threads and
// processes that it starts afterwards inherit them.
func (ps Processors) Confine() error {
	var set unix.CPUSet
	for _, p := range ps {
		set.Set(p.ID)
	}
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	// A thread that has yet to move may start another, so this looks until it finds no new one.
	var moved []int
	for before := -1; before < len(moved); {
		before = len(moved)
		threads, err := procfs.AllThreads(self.PID)
		if err != nil {
			return err
		}
		for _, thread := range threads {
			if slices.Contains(moved, thread.PID) {
				continue
			}
			if err := unix.SchedSetaffinity(thread.PID, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("move to processors %s: %w", formatList(ps.ids()), err)
			}
			moved = append(moved, thread.PID)
		}
	}
	return nil
}
