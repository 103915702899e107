//go:build linux

package park

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// twoSets returns two attachments' handles on one set.
func twoSets(t *testing.T, slots int) (own, peer *Set) {
	seg := peertest.Segment(t, SetSize(slots))
	return must(OpenShared((*segment.Segment)(seg), "set", slots, nil)), must(OpenShared((*segment.Segment)(peertest.Attach(t, seg)), "set", slots, nil))
}

// until waits for a state that nothing announces.
func until(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); !reached(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("hang before %s", what)
		}
	}
}

// sleeping runs wait until s is armed, and returns a check of how it ends.
func sleeping(t *testing.T, s *Slot, wait func(context.Context) error) (endsWith func(error)) {
	t.Helper()
	c, done := s.cell, make(chan error, 1)
	go func() { done <- wait(context.Background()) }()
	until(t, "the owner sleeps", func() bool { return c.load()&armed != 0 })
	return func(want error) {
		t.Helper()
		until(t, "the wait ends", func() bool { return len(done) != 0 })
		if err := <-done; !errors.Is(err, want) {
			t.Fatalf("got error %v, want %v", err, want)
		}
	}
}

func post(t *testing.T, set *Set, s *Slot, b *Batch) {
	t.Helper()
	if err := set.Post(s.ID(), b); err != nil {
		t.Fatal(err)
	}
}

func TestGenerationsAndDoorbellsWrap(t *testing.T) {
	set, peer := twoSets(t, 1)
	set.cells.At(0).word.Store((math.MaxUint32 - 5) << generationShift)
	bell := &set.backing.(*shared).doorbell().event
	bell.Futex().Store(math.MaxUint32 - 11)
	var last ID
	for range 8 {
		s := must(set.Acquire(Goroutine))
		endsWith := sleeping(t, s, s.Wait)
		until(t, "the dispatcher sleeps", func() bool { return !bell.Load().Idle() && !bell.Load().Unfinished() })
		if err := peer.Post(last, nil); !errors.Is(err, ErrStale) {
			t.Fatalf("a post to the last owner gave %v", err)
		}
		post(t, peer, s, nil)
		endsWith(nil)
		last = s.ID()
		if err := s.Release(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFullSlotRefusesAPost(t *testing.T) {
	set, _ := twoSets(t, 1)
	s := must(set.Acquire(Auto))
	s.cell.word.Add(uint64(tokenBits - oneToken))
	post(t, set, s, nil)
	full := s.cell.load()
	if err := set.Post(s.ID(), nil); !errors.Is(err, ErrOverflow) || s.cell.load() != full {
		t.Errorf("got error %v, and the word went from %x to %x", err, full, s.cell.load())
	}
}

func TestStrayWakeDoesNotFireATicket(t *testing.T) {
	set, peer := twoSets(t, 1)
	s := must(set.Acquire(Goroutine))
	ready := must(s.Prepare()).Ready()
	for _, waker := range []*Set{set, peer} {
		var wakes Wakes
		wakes.Add(Host{waker}, s.index())
		wakes.Flush()
		until(t, "the slot is armed again", func() bool { return s.cell.load()&(asGoroutine|owed) == asGoroutine })
	}
	s.mu.Lock() // the wake that armed it again is over
	fired := len(ready) != 0
	s.mu.Unlock()
	if fired {
		t.Fatal("ready without a token")
	}
	post(t, peer, s, nil)
	until(t, "the ticket is ready", func() bool { return len(ready) != 0 })
}

// A repair can still be running on a handle that has been closed.
func TestClosedHandleWakesItsSuccessorsSleeper(t *testing.T) {
	old, _ := twoSets(t, 1)
	old.Close()
	set := must(OpenShared(old.backing.(*shared).seg, "set", 1, nil))
	s := must(set.Acquire(Goroutine))
	endsWith := sleeping(t, s, s.Wait)
	old.backing.(*shared).repairSlots()
	post(t, set, s, nil)
	endsWith(nil)
}

func TestWaitOnAnOverwrittenSlotIsBroken(t *testing.T) {
	for _, flip := range []word{asGoroutine, asThread, selecting, owed, 2 << generationShift} {
		set, _ := twoSets(t, 1)
		s := must(set.Acquire(Auto))
		s.cell.word.Store(uint64(s.cell.load() ^ flip))
		ctx, cancel := context.WithTimeout(t.Context(), peertest.Patience)
		err := s.Wait(ctx)
		cancel()
		if !errors.Is(err, errs.ErrBroken) {
			t.Errorf("with bits %x flipped: %v", flip, err)
		}
	}
}

func TestSlotPastTheEndHasNoOwner(t *testing.T) {
	if set, _ := twoSets(t, 70); (Host{set}).Owned(1<<31, 1) {
		t.Error("it has")
	}
}

// A process can die between vacating a cell and marking it, or between unmarking and seizing.
func TestFreeSlotThatTheDeadLeftUnmarkedIsFound(t *testing.T) {
	set, peer := twoSets(t, 2)
	must(set.Acquire(Auto))
	dying := peer.backing.(*shared)
	dying.held.Add(1) // as claim begins
	dying.unmark(1)
	if err := dying.seg.Close(); err != nil {
		t.Fatal(err)
	}
	set.backing.(*shared).next.Store(2) // not a slot, so only the marks can lead to it
	if _, err := set.Acquire(Auto); err != nil {
		t.Error(err)
	}
}

func TestBorrowerGetsTheSlotOfAProcessKnownToBeGone(t *testing.T) {
	set, _ := twoSets(t, 2)
	must(set.Acquire(Auto))
	h := set.backing.(*shared)
	peer := peertest.Attach(t, (*shm.Segment)(h.seg))
	must(OpenShared((*segment.Segment)(peer), "set", 2, nil)).backing.(*shared).held.Add(1)
	h.unmark(1)
	set.cells.At(1).takeOver(0, segment.Process(peer.Self()))
	h.next.Store(2)
	if err := errors.Join(peer.Close(), Handle{set: set}.Call(t.Context(), func(Call) error { return nil })); err != nil {
		t.Error(err)
	}
}

func TestAFewSlotsAddNoHop(t *testing.T) {
	set, peer := twoSets(t, fewSlots+1)
	s := must(set.Acquire(Auto))
	sleepsAsThread := func(waker *Set) bool {
		endsWith := sleeping(t, s, s.Wait)
		defer endsWith(nil)
		defer post(t, waker, s, nil)
		return s.cell.load()&armed == asThread
	}
	for held := 2; held <= fewSlots+1; held++ {
		must(set.Acquire(Auto))
		sleepsAsThread(peer)
		if direct := sleepsAsThread(set); direct != (held <= fewSlots) {
			t.Errorf("with %d slots, after a peer's wake, sleeping as a thread is %t", held, direct)
		}
		if sleepsAsThread(set) {
			t.Errorf("with %d slots, it sleeps as a thread for a waker in its own process", held)
		}
	}
}
