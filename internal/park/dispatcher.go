package park

import (
	"math/bits"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/waitq"
)

func (h *shared) doorbell() *doorbell { return h.set.doorbells.of(h.set.self) }

func (h *shared) startDispatcher() {
	h.dispatcherOnce.Do(func() { h.dispatcher.Go(h.runDispatcher) })
}

// stopDispatcher comes after the set is marked closed.
func (h *shared) stopDispatcher() {
	h.dispatcherOnce.Do(func() {})
	h.doorbell().event.Interrupt()
	h.dispatcher.Wait()
}

func (h *shared) runDispatcher() {
	set, bell := h.set, h.doorbell()
	var keys []uint64
	var readied waitq.Crowd
	var slots table.Buffer[*Slot]
	for !set.closed.Load() {
		if keys = h.takeOwed(bell, keys[:0]); len(keys) != 0 {
			keys = waitq.Sort(keys, 32)
			for _, key := range keys {
				if s := set.slots.At(uint32(key)).Load(); s != nil {
					if slots.Append(s); len(keys) <= fewSlots {
						s.wokenRemotely.Store(true)
					}
				}
			}
			wakeGoroutines(slots.Items)
			slots.Reset()
			readied = max(readied, waitq.Crowd(len(keys)))
		}
		if readied = max(readied, waitq.TakeCrowd()); readied.Yield() {
			continue
		}
		hook.At("doorbell.dispatcher.idle")
		prepared := bell.event.Prepare()
		hook.At("doorbell.dispatcher.armed")
		// A waker or a Close that found the dispatcher awake has not woken it.
		if !bell.marked() && !set.closed.Load() {
			if err := bell.event.Wait(prepared); err != nil {
				go set.Close() // futex(2) is refused: end the waits rather than hang them
				return
			}
		}
		bell.event.Cancel()
	}
}

// takeOwed clears the marks, and appends a key for each of this process's
// goroutines that is owed a wake: its order above its index, for sorting.
func (h *shared) takeOwed(bell *doorbell, keys []uint64) []uint64 {
	var marks [readyWords]uint64
	bell.takeMarks(&marks)
	hook.At("doorbell.dispatcher.taken")
	set, shift := h.set, h.set.doorbells.shift
	for i, mark := range &marks {
		for ; mark != 0; mark &= mark - 1 {
			first := uint32(i*64+bits.TrailingZeros64(mark)) << shift
			for index := first; index < min(first+1<<shift, h.capacity); index++ {
				if c := set.cells.At(index); c.load().owedAsGoroutine() && c.process() == set.self {
					keys = append(keys, uint64(c.order.Load())<<32|uint64(index))
				}
			}
		}
	}
	return keys
}
