//go:build linux && pausepoints

package hostile

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/sema"
)

const slotWaitPoints = "slotwait. slot.free.vacated slot.claim.unmarked waitq. eventcount. futex."

// patience is how often a waiter for a slot is overtaken before it asks for a handoff.
const patience = 4

// A lot opens a set of one slot, for two sides.
type lot func(w *world) (here, there *sema.Set)

func lotConfig(w *world) sema.SetConfig {
	cfg := w.config()
	cfg.Slots, cfg.WaitForSlots = 1, true
	return cfg
}

var ordinaryLot lot = func(w *world) (here, there *sema.Set) {
	here = must(sema.NewSet(lotConfig(w)))
	w.closers = append(w.closers, here.Close)
	return here, here
}

var sharedLot lot = func(w *world) (here, there *sema.Set) {
	return must(sema.OpenSet(w.process(), "set", lotConfig(w))), must(sema.OpenSet(w.process(), "set", lotConfig(w)))
}

// visit waits for a slot, and gives it back.
func visit(ctx context.Context, set *sema.Set) error {
	s, err := set.AcquireContext(ctx, sema.Goroutine)
	if err != nil {
		return err
	}
	return s.Release()
}

// overtake frees held and takes it again. It returns nil if that is refused.
func overtake(set *sema.Set, held *sema.Slot) *sema.Slot {
	if err := held.Release(); err != nil {
		panic(err)
	}
	held, _ = set.Acquire(sema.Goroutine)
	return held
}

// starving adds a party that is overtaken until it asks for a handoff, and returns the slot that it wants.
func (w *world) starving(holder *sema.Set, wait func()) *sema.Slot {
	held, losses := slot(holder), 0
	hook.OnPoint(func(point string) {
		if point == "slotwait.wait.looked" && losses < patience {
			held, losses = overtake(holder, held), losses+1
		}
	})
	w.partyUnderWay("starving", wait)
	hook.OnPoint(w.scheduler.at)
	return held
}

func TestExploreSlotWait(t *testing.T) {
	t.Run("ordinary", func(t *testing.T) {
		explore(t, []scenario{
			ordinaryLot.play("one slot goes round", slotWaitPoints, goRound),
			ordinaryLot.play("cancel the first of two", slotWaitPoints, cancelTheFirst),
			ordinaryLot.play("cancel a handoff", "slotwait.handoff. slotwait.offer. slotwait.wait.", cancelAHandoff),
			ordinaryLot.play("a handoff is given up beside a newcomer", "slotwait.handoff. slotwait.offer. slot.claim.passed", giveUpAHandoff),
			ordinaryLot.play("a newcomer leaves a starving waiter its slot", "slotwait.", overtakeTheStarving),
			ordinaryLot.play("a freer stops before its wake", "slotwait.wake. eventcount. slotwait.wait.armed", stopAFreer),
			{"close", slotWaitPoints, ordinaryLot.closeOnWaiters},
		})
	})
	// A segment is dear to make, so these have only the points that futexes add.
	t.Run("shared", func(t *testing.T) {
		explore(t, []scenario{
			sharedLot.play("one falls asleep as another arms", "futex. eventcount.notify.sent", armBehindASleeper),
			sharedLot.play("the slot is freed as its waiter queues", "slotwait.wait.queued", freeAsOneQueues),
			sharedLot.play("cancel a handoff", "slotwait.handoff. slotwait.wait.looked futex.", cancelAHandoff),
			sharedLot.play("a woken waiter stops", "slotwait.wait.armed slotwait.wake. eventcount. futex.", stopAWaiter),
			{"close", "slotwait.wait. waitq.listen. futex.", sharedLot.closeOnWaiters},
		})
	})
}

// play returns a scenario that must end with the slot free.
func (l lot) play(name, points string, build func(w *world, here, there *sema.Set)) scenario {
	return scenario{name, points, func(w *world) {
		here, there := l(w)
		build(w, here, there)
		w.finally(func() {
			w.require(observe.Read(there).Taken == 0, "no slot is left set aside")
			_, err := there.Acquire(sema.Goroutine)
			w.ok(err)
		})
	}}
}

func goRound(w *world, here, there *sema.Set) {
	held, registry := slot(there), must(cond.Open(here, "registry"))
	w.party("owner", func() { w.ok(visit(forever, here)) })
	w.party("borrower", func() {
		looks := 0
		w.ok(registry.Wait(forever, func() bool { looks++; return looks > 1 }))
	})
	w.party("holder", func() { w.ok(held.Release()); w.ok(visit(forever, there)) })
}

func cancelTheFirst(w *world, here, there *sema.Set) {
	held, ctx := slot(there), w.cancelled()
	w.partyUnderWay("cancelled", func() { w.ok(visit(ctx, here), context.Canceled) })
	w.party("patient", func() { w.ok(visit(forever, here)) })
	w.party("holder", func() { w.ok(held.Release()) })
}

func cancelAHandoff(w *world, here, there *sema.Set) {
	ctx := w.cancelled()
	held := w.starving(there, func() { w.ok(visit(ctx, here), context.Canceled) })
	w.partyUnderWay("patient", func() { w.ok(visit(forever, there)) })
	w.party("holder", func() { w.ok(held.Release()) })
}

// No later waiter takes the slot, which would make up for its not being put back.
func giveUpAHandoff(w *world, here, there *sema.Set) {
	ctx := w.cancelled()
	held := w.starving(there, func() { w.ok(visit(ctx, here), context.Canceled) })
	w.party("holder", func() { w.ok(held.Release()) })
	w.party("newcomer", func() {
		if s, err := there.Acquire(sema.Goroutine); w.ok(err, sema.ErrNoSlots) {
			w.ok(s.Release())
		}
	})
}

func freeAsOneQueues(w *world, here, there *sema.Set) {
	held := slot(there)
	w.party("waiter", func() { w.ok(visit(forever, here)) })
	w.party("holder", func() { w.ok(held.Release()) })
}

func overtakeTheStarving(w *world, here, there *sema.Set) {
	var served atomic.Bool
	held := w.starving(there, func() {
		s := must(here.AcquireContext(forever, sema.Goroutine))
		served.Store(true)
		w.ok(s.Release())
	})
	w.party("holder", func() {
		if held = overtake(there, held); held != nil {
			w.require(served.Load(), "the starving waiter comes first")
			w.ok(held.Release())
		}
	})
}

func stopAFreer(w *world, here, there *sema.Set) {
	held, freed, served := slot(there), make(chan struct{}), make(chan struct{})
	tell := sync.OnceFunc(func() { close(freed) })
	hook.OnPoint(func(point string) {
		if point == "slotwait.wake.owed" {
			tell()
		}
		w.scheduler.at(point)
	})
	w.partyUnderWay("waiter", func() { w.ok(visit(forever, here)); close(served) })
	w.party("stopped holder", func() {
		w.stopAt("slotwait.wake.owed", served)
		w.ok(held.Release())
	})
	w.party("newcomer", func() { <-freed; w.ok(visit(forever, there)) })
}

// The cancelled waiter has only the word to tell it so, and the other may arm that again.
func armBehindASleeper(w *world, here, there *sema.Set) {
	held, ctx := slot(there), w.cancelled()
	w.party("cancelled", func() { w.ok(visit(ctx, here), context.Canceled); w.ok(held.Release()) })
	w.partyUnderWay("patient", func() { w.ok(visit(forever, there)) })
	early, cancel := context.WithCancel(forever) // to leave a wake owed from the start
	w.partyUnderWay("earlier", func() { w.ok(visit(early, here), context.Canceled) })
	cancel()
}

func stopAWaiter(w *world, here, there *sema.Set) {
	held, served := slot(there), make(chan struct{})
	hook.OnPoint(func(point string) {
		if point == "slotwait.wait.looked" { // it must first sleep, or it takes no wake
			w.stopAt("slotwait.wait.armed", served)
		}
	})
	w.partyUnderWay("stopped", func() { w.ok(visit(forever, here)) })
	hook.OnPoint(w.scheduler.at)
	w.party("waiter", func() { w.ok(visit(forever, there)); close(served) })
	w.party("holder", func() { w.ok(held.Release()) })
}

func (l lot) closeOnWaiters(w *world) {
	here, there := l(w)
	slot(there)
	var closed atomic.Bool
	hook.OnPoint(func(point string) {
		w.scheduler.at(point)
		w.require(point != "slotwait.wait.looked" || !closed.Load(), "Close waits for a claim")
	})
	w.partyUnderWay("watcher", func() { w.ok(visit(forever, here), sema.ErrClosed) })
	w.party("second", func() { w.ok(visit(forever, here), sema.ErrClosed) })
	w.party("closer", func() { w.ok(here.Close()); closed.Store(true) })
}
