//go:build pausepoints

package cond_test

import (
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// withOwnSlot returns a registry, and a view of it that always uses one slot.
func withOwnSlot(t *testing.T) (r, bound *cond.Registry) {
	set := openSet(newSegment(t))
	r = must(cond.Open(set, regionName))
	return r, r.With(must(set.Acquire(sema.Goroutine)))
}

func TestSignalMovesOnIfItsChoiceCancels(t *testing.T) {
	for _, point := range []string{"registry.signal.chosen", "registry.signal.unmarked"} {
		eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
			chosen, other := register(waiters), waiter{}
			settest.Meanwhile(t, point, func() {
				other = register(waiters)
				chosen.Cancel()
			})
			waker.Signal()
			other.wantWoken(t)
		})
	}
}

func TestSignalThatReachesTheSlotsNextWaitSurvivesItsCancel(t *testing.T) {
	for _, point := range []string{"registry.signal.chosen", "registry.signal.unmarked"} {
		t.Run(point, func(t *testing.T) {
			r, bound := withOwnSlot(t)
			chosen, other := register(bound), waiter{}
			settest.Meanwhile(t, point, func() {
				r.Broadcast()
				_ = chosen.Wait(cancelled) // woken or not, it leaves
				chosen, other = register(bound), register(r)
			})
			r.Signal()
			chosen.Cancel()
			if !other.isWoken() {
				t.Fatal("the signal was lost")
			}
		})
	}
}

func TestSignalDuringCancelIsPassedOn(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		leaver, other := register(waiters), waiter{}
		settest.Meanwhile(t, "registry.cancel.entered", func() {
			waker.Signal()
			other = register(waiters)
		})
		leaver.Cancel()
		other.wantWoken(t)
	})
}

func TestBroadcastDoesNotChaseAWaiterThatRejoins(t *testing.T) {
	r, bound := withOwnSlot(t)
	eager := register(bound)
	var others []waiter
	for range 130 {
		others = append(others, register(r))
	}
	settest.Meanwhile(t, "slot.wake.owed", func() {
		wantError(t, eager.Wait(cancelled), nil)
		eager = register(bound)
	})
	r.Broadcast()
	eager.wantWaiting(t)
	for _, w := range others {
		w.wantWoken(t)
	}
	r.Broadcast()
	eager.wantWoken(t)
}

func TestRegistrationDuringABroadcastIsFoundByTheNext(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		register(waiters)
		settest.Meanwhile(t, "marks.add.leaf", waker.Broadcast)
		w := register(waiters)
		waker.Broadcast()
		w.wantWoken(t)
	})
}

// acquireSlots returns the first n slots of a new set, in order.
func acquireSlots(set *sema.Set, n int) (slots []*sema.Slot) {
	for range n {
		slots = append(slots, must(set.Acquire(sema.Goroutine)))
	}
	return slots
}

func TestSignalIsNotSwallowedByTheDeadDuringARepair(t *testing.T) {
	seg := newSegment(t)
	set := openSet(seg)
	r, slots := must(cond.Open(set, regionName)), acquireSlots(set, 2)
	register(r.With(slots[1]))
	r.Signal() // the next one looks beyond these two slots first
	child := startSleeper(t, seg)
	late := make(chan waiter, 1) // the segment may recover by itself
	settest.Meanwhile(t, "registry.repair.next", func() {
		w := register(r.With(slots[0]))
		r.Signal()
		late <- w
	})
	child.Kill()
	seg.Recover()
	settest.Receive(t, late).wantWoken(t)
}

func TestSignalFindsAWaiterThatRegistersBehindItsSearch(t *testing.T) {
	set := openSet(newSegment(t))
	r, slots := must(cond.Open(set, regionName)), acquireSlots(set, 65)
	register(r.With(slots[0])).Cancel() // leaves a summary over an empty word
	ahead, behind := register(r.With(slots[64])), waiter{}
	settest.Meanwhile(t, "marks.next.passed", func() {
		r.Signal()
		behind = register(r.With(slots[0]))
	})
	r.Signal()
	ahead.wantWoken(t)
	behind.wantWoken(t)
}

func TestIdleSignalSearchesNothingAfterACrowd(t *testing.T) {
	eachRegistry(t, func(t *testing.T, waiters, waker *cond.Registry) {
		var crowd []cond.Ticket
		for range testSlots {
			crowd = append(crowd, must(waiters.Prepare()))
		}
		for _, ticket := range crowd {
			ticket.Cancel()
		}
		waker.Signal()
		defer hook.OnPoint(func(point string) { t.Errorf("reached %s", point) })()
		waker.Signal()
		waker.Broadcast()
	})
}
