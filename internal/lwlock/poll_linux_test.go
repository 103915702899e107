//go:build pausepoints

package lwlock_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// guarded has no poll of its own, so a party that is not polled here is as one that is stopped.
func polledByHand(t *testing.T) (a, b *guarded, asleep func(int)) {
	seg, set := settest.Segment(t)
	a, err := open(set)
	settest.Check(t, err)
	b, err = open(settest.Attach(t, seg))
	settest.Check(t, err)
	return a, b, func(n int) { settest.AwaitAsleep(t, set, n) }
}

func pollUntil(t *testing.T, g *guarded, what string, result <-chan error) {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); time.Now().Before(deadline); g.Poll() {
		select {
		case err := <-result:
			settest.Check(t, err)
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
	t.Fatal(what)
}

func TestReaderStoppedAsItProbesAWriterKeepsNobodyOut(t *testing.T) {
	a, b, asleep := polledByHand(t)
	a.TryRLock(0)
	writer := a.pass(t.Context(), exclusive)
	asleep(1)
	time.Sleep(10 * time.Millisecond) // until readers may no longer pass the writer
	reached, resume := settest.StopAt(t, "slot.wake.entered", 1)
	defer resume()
	b.pass(t.Context(), shared) // only waits
	settest.Receive(t, reached)
	a.RUnlock()
	pollUntil(t, a, "nobody holds the lock, and its writer still sleeps", writer)
	if a.TryRLock(0) {
		a.RUnlock()
	} else {
		t.Error("readers are kept out too")
	}
}

func TestReleaserStoppedBeforeItsWakeKeepsNoWriterOut(t *testing.T) {
	for _, another := range []bool{false, true} {
		t.Run(fmt.Sprint("another queues: ", another), func(t *testing.T) {
			a, b, asleep := polledByHand(t)
			b.TryLock(0)
			last := a.pass(t.Context(), exclusive)
			asleep(1)
			reached, resume := settest.StopAt(t, "lock.release.chosen", 1)
			defer resume()
			go b.UnlockAndWake()
			settest.Receive(t, reached)
			if another {
				if !a.TryLock(0) {
					t.Fatal("not free")
				}
				last = a.pass(t.Context(), exclusive)
				asleep(2)
				a.UnlockAndWake()
			}
			pollUntil(t, a, "a writer sleeps on a free lock", last)
		})
	}
}

func TestRunningWritersClaimHasItsGrace(t *testing.T) {
	a, b, _ := polledByHand(t)
	a.TryRLock(0)
	defer a.RUnlock()
	reached, resume := settest.StopAt(t, "lock.write.spun", 1)
	defer resume()
	start := time.Now()
	a.pass(t.Context(), exclusive)
	settest.Receive(t, reached)
	b.Poll()
	if age := time.Since(start); b.TryRLock(0) && b.RUnlock() && age < 200*time.Millisecond {
		t.Error("the claim was revoked after", age)
	}
}

// Nobody polls here, and a wake that is not flushed stands for a writer that is slow to run. That
// holds only for one that sleeps as a goroutine: a thread's futex wait can see the owed wake by itself.
func TestQueueDrainsPastAWriterThatIsSlowToWake(t *testing.T) {
	_, set := settest.Segment(t)
	a, err := open(set)
	settest.Check(t, err)
	slots := make([]*sema.Slot, 4)
	for i := range slots {
		slots[i], err = set.Acquire(sema.Goroutine)
		settest.Check(t, err)
	}
	// Releases wake writers in the order of their slots.
	slices.SortFunc(slots, func(a, b *sema.Slot) int { return a.ID().Index() - b.ID().Index() })
	asleep := make(chan struct{}, 100)
	defer hook.OnPoint(func(point string) {
		if point == "slot.sleep.rechecked" { // or it could still find the lock free by itself
			asleep <- struct{}{}
		}
	})()
	var writers []<-chan error
	var wakes [2]park.Wakes
	for round := range wakes {
		if !a.TryLock(0) {
			t.Fatal("not free")
		}
		for range 2 {
			view := a.view.With(slots[len(writers)])
			writers = append(writers, settest.Go(func() error { return a.on(t.Context(), view, exclusive, func() {}) }))
			settest.Receive(t, asleep)
		}
		if a.Unlock(&wakes[round]); wakes[round] == (park.Wakes{}) {
			t.Fatalf("release %d woke nobody, though writers had queued since the last", round+1)
		}
	}
	wakes[0].Flush()
	for _, i := range []int{0, 2, 3} {
		settest.Expect(t, writers[i])
	}
	wakes[1].Flush()
	settest.Expect(t, writers[1])
}
