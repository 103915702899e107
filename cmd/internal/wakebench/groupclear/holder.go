//go:build linux

package groupclear

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

// A holder is the extra client of --hold, and the workload's bookkeeper.
type holder struct {
	*instance
	slot          *sema.Slot
	proc          *procarray.Proc
	holds, heldNS atomic.Uint64
}

func (in *instance) Lead(ctx context.Context) (wakebench.Leader, error) {
	slot, proc, err := in.join(ctx)
	if err != nil {
		return nil, err
	}
	return &holder{instance: in, slot: slot, proc: proc}, nil
}

func (h *holder) Ready(context.Context) error { return nil }

func (h *holder) Serve(ctx context.Context) error {
	hold := func() {
		began := wakebench.Now()
		wakebench.Sleep(h.env.Spec.Hold)
		h.heldNS.Add(uint64(wakebench.Now() - began))
		h.holds.Add(1)
	}
	for h.env.Spec.Hold > 0 && ctx.Err() == nil {
		if err := primitive.HoldShared(ctx, h.array, h.slot, hold); err != nil {
			return err
		}
	}
	return nil
}

func bucketName(i int) string { return "size bucket " + strconv.Itoa(i) }

func (h *holder) Counters() wakebench.Counters {
	sizes := observe.Read(h.array).GroupSizes
	counters := wakebench.Counters{
		"holds":    h.holds.Load(),
		"held ns":  h.heldNS.Load(),
		"clock ns": uint64(wakebench.Now()),
		"groups":   sizes.Count(),
		"grouped":  sizes.Sum,
	}
	for i, n := range sizes.Counts {
		counters[bucketName(i)] = n
	}
	return counters
}

func (h *holder) Report(w wakebench.Window, f *result.Figures) error {
	var final procarray.Snapshot
	if err := h.proc.Snapshot(context.Background(), &final); err != nil {
		return err
	}
	// IDs count from 1, and every operation takes one and ends it.
	if next := procarray.ID(w.Completed + 1); final.Xmin() != next || final.Xmax() != next {
		return fmt.Errorf("after %d commits xmin is %d and xmax %d; both should be %d", w.Completed, final.Xmin(), final.Xmax(), next)
	}

	f.GroupSizeMean = w.Ratio("grouped", "groups")
	f.HoldMeasuredUS = w.Ratio("held ns", "holds") / 1e3
	// A group is counted before its members wake, so one that straddles the
	// window's end can tip the share over 1.
	f.GroupFigures = &result.GroupFigures{GroupedFraction: min(w.PerOp("grouped"), 1), HeldFraction: min(w.Ratio("held ns", "clock ns"), 1)}
	for i := range observe.Buckets {
		if groups, most := w.Counters[bucketName(i)], uint64(1)<<i; groups > 0 {
			f.GroupSizes = append(f.GroupSizes, result.SizeBucket{Min: most/2 + 1, Max: most, Groups: groups})
		}
	}
	return nil
}

func (h *holder) Describe(client int) string {
	if client != wakebench.NoClient {
		return "in " + calls[atomic.LoadUint32(&h.stages[client].call)]
	}
	figures := observe.Read(h.array)
	state := fmt.Sprintf("%d holds, %d groups", h.holds.Load(), figures.GroupSizes.Count())
	for _, lock := range figures.Locks {
		state += fmt.Sprintf("; lock %s taken %d times, %d after a wait", lock.Name, lock.Acquired, lock.Blocked)
	}
	return state
}
