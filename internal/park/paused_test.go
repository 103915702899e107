//go:build linux && pausepoints

package park

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/internal/pause"
	"github.com/wakeup/wakeup/shm"
)

func TestDeadOwnersIDStaysDeadWhileItsSlotIsSeized(t *testing.T) {
	set, _ := twoSets(t, 1)
	const neverAttached = shm.MaxProcesses + 7
	set.cells.At(0).owner.Store(neverAttached)
	set.cells.At(0).word.Store(1 << generationShift)
	owned := true
	defer pause.Hook(func(point string) {
		if point == "slot.claim.seized" {
			owned = Host{set}.Owned(0, 1)
		}
	})()
	must(set.Acquire(Auto))
	if owned {
		t.Error("the dead's ID has an owner")
	}
}

func TestBatchHandsWaitersOverOldestFirst(t *testing.T) {
	const n = 100
	for _, from := range []string{"same_process", "other_process"} {
		t.Run(from, func(t *testing.T) {
			set, poster := twoSets(t, n)
			if from == "same_process" {
				poster = set
			}
			var slots []*Slot
			var waits []func(error)
			var mu sync.Mutex
			var posted, handed []uint32
			parked := 0
			defer pause.Hook(func(point string) {
				mu.Lock()
				defer mu.Unlock()
				switch point {
				case "slot.sleep.rechecked", "futex.wait.entered":
					parked++
				case "slot.goroutine.elected":
					for index := range uint32(n) {
						if set.cells.At(index).load()&armed == 0 && !slices.Contains(handed, index) {
							handed = append(handed, index)
						}
					}
				}
			})()
			for range n {
				s := must(set.Acquire(Goroutine))
				slots, waits = append(slots, s), append(waits, sleeping(t, s, s.Wait))
			}
			until(t, "the waiters and the pump are past their last check", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return parked > n
			})

			var batch Batch
			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
				post(t, poster, slots[i], &batch)
				posted = append(posted, slots[i].index())
			}
			batch.Flush()
			for _, endsWith := range waits {
				endsWith(nil)
			}
			if !slices.Equal(handed, posted) {
				t.Errorf("handed over %v, posted %v", handed, posted)
			}
		})
	}
}
