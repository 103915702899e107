//go:build linux && pausepoints

package park

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/shm"
)

func TestDeadOwnersIDStaysDeadWhileItsSlotIsSeized(t *testing.T) {
	set, _ := twoSets(t, 1)
	const neverAttached = shm.MaxProcesses + 7
	set.cells.At(0).owner.Store(neverAttached)
	set.cells.At(0).word.Store(1 << generationShift)
	owned := true
	defer hook.OnPoint(func(point string) {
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
			defer hook.OnPoint(func(point string) {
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
			until(t, "the waiters and the dispatcher are past their last check", func() bool {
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

func TestLateWakerOfATrimmedSlotLeavesItsSuccessorAlone(t *testing.T) {
	const index = table.PageSlots
	set := NewGrowing()
	var parked atomic.Int32
	defer hook.OnPoint(func(point string) {
		if point == "slot.sleep.rechecked" {
			parked.Add(1)
		}
	})()
	// sleepAtIndex has a crowd borrow slots, and the one at index sleep until woken.
	sleepAtIndex := func() (crowd []*Slot, owe func(*Wakes), endsWith func(error)) {
		for len(crowd) == 0 || crowd[len(crowd)-1].index() != index {
			crowd = append(crowd, must(Handle{set: set}.begin(NoWait)))
		}
		s, before := crowd[len(crowd)-1], parked.Load()
		var done atomic.Bool
		endsWith = sleeping(t, s, func(ctx context.Context) error { return Call{s}.Await(ctx, done.Load) })
		until(t, "it is past its last check", func() bool { return parked.Load() > before })
		return crowd, func(wakes *Wakes) { done.Store(true); wakes.Add(Host{set}, index) }, endsWith
	}

	var late, prompt Wakes
	crowd, owe, endsWith := sleepAtIndex()
	owe(&late)
	owe(&prompt)
	prompt.Flush()
	endsWith(nil)
	for _, s := range crowd {
		s.end()
	}
	set.backing.(*growing).trim()

	_, owe, endsWith = sleepAtIndex()
	owe(&prompt)
	late.Flush()
	prompt.Flush()
	endsWith(nil)
}

func TestRefusalAfterACrowdOfNewBorrowersTriesNoCell(t *testing.T) {
	const slots = 4096
	h := Handle{set: must(NewFixed(slots, nil))}
	defer h.set.Close()
	for range slots {
		defer must(h.begin(NoWait)).end()
	}
	defer hook.OnPoint(func(point string) {
		if point == "slot.claim.found" {
			t.Fatal("it tried one")
		}
	})()
	if _, err := h.begin(NoWait); !errors.Is(err, ErrNoSlots) {
		t.Error(err)
	}
}
