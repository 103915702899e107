//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func openTransaction(array *procarray.Array) (*procarray.Proc, procarray.ID) {
	p := must(array.Join(forever))
	return p, must(p.ID(forever))
}

// awaitTransaction returns a party that waits for id, and then must see it as ended.
func awaitTransaction(ctx context.Context, w *world, array *procarray.Array, id procarray.ID) func() {
	p := must(array.Join(forever))
	return func() {
		if w.ok(array.Wait(ctx, id), context.Canceled) {
			var snap procarray.Snapshot
			w.ok(p.Snapshot(forever, &snap))
			w.require(snap.Visible(id), "a wait ends only when its transaction has")
		}
	}
}

func TestExploreTransactionWait(t *testing.T) {
	const points = "procarray.wait. procarray.end. lock.defer. lock.work. lock.try.claimed lock.release.freed"
	explore(t, []scenario{
		{"a commit overtakes the wait", points + " marks. slot.wake.", func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			p, id := openTransaction(array)
			w.party("waiter", awaitTransaction(forever, w, array, id))
			w.party("committer", func() { w.ok(p.Commit(forever)) })
		}},
		{"its member leaves, in a segment", points, func(w *world) {
			e := &engine{w: w}
			p, id := openTransaction(e.open(true).Array)
			w.party("waiter", awaitTransaction(forever, w, e.open(true).Array, id))
			w.party("leaver", p.Leave)
		}},
		{"the first waiter gives up", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			p, id := openTransaction(array)
			w.partyUnderWay("impatient", awaitTransaction(w.cancelled(), w, array, id))
			w.party("patient", awaitTransaction(forever, w, array, id))
			w.party("committer", func() { w.ok(p.Commit(forever)) })
		}},
		{"a slot gives up, and waits for another ID", points, func(w *world) {
			set := w.localSet()
			array := must(procarray.Open(set, "array", procarray.Config{}))
			first, given := openTransaction(array)
			second, kept := openTransaction(array)
			own, reader := array.With(slot(set)), must(array.Join(forever))
			ctx, cancel := context.WithCancel(context.Background())
			w.partyUnderWay("waiter", func() {
				w.ok(own.Wait(ctx, given), context.Canceled)
				w.ok(own.Wait(forever, kept))
				var snap procarray.Snapshot
				w.ok(reader.Snapshot(forever, &snap))
				w.require(snap.Visible(kept), "the end of one ID releases no wait for another")
			})
			w.party("committer", func() { cancel(); w.ok(first.Commit(forever)); w.yield(); w.ok(second.Commit(forever)) })
		}},
		{"its ID is in doubt", "procarray.wait. procarray.resolve.counted procarray.repair.doubted lock.defer.", func(w *world) {
			e := &engine{w: w}
			survivor := e.open(true)
			set, id := e.doomed(survivor)
			w.party("waiter", func() {
				w.ok(survivor.Wait(forever, id))
				w.require(e.isResolved(id), "no wait ends before its ID is resolved")
			})
			w.ok(set.Close())
			w.party("resolver", survivor.seg.Recover)
		}},
		{"the array breaks", "procarray.wait. procarray.resolve. slot.", func(w *world) {
			e := &engine{w: w}
			seg := w.process()
			array := must(procarray.Open(must(sema.OpenSet(seg, "set", w.config())), "array", procarray.Config{
				Resolve: func(context.Context, procarray.ID) error { w.yield(); return errors.New("no log") },
			}))
			doomed := e.open(false)
			_, id := openTransaction(doomed.Array)
			w.ok(doomed.set.Close())
			w.party("waiter", func() { w.require(errors.Is(array.Wait(forever, id), procarray.ErrBroken), "the wait fails") })
			w.party("resolver", seg.Recover)
		}},
	})
}

func settled(context.Context, procarray.ID) error { return nil }

// The victim's transaction is 3. Once told to, it commits that, or else waits for each
// of the test's two and gives up.
var doomedWaiter = peertest.Register("doomed waiter", func(seg *shm.Segment, args []string) error {
	array := arrayIn(seg, nil)
	p, id := openTransaction(array)
	fmt.Println(id)
	must(fmt.Scanln(new(string)))
	dieAt(args[1])
	if args[0] == "commits" {
		return p.Commit(forever)
	}
	ended, cancel := context.WithCancel(forever)
	cancel()
	return errors.Join(array.Wait(ended, 1), array.Wait(ended, 2))
})

// stepsOfAWait has the points that each kind of victim passes.
var stepsOfAWait = map[string][]string{
	"waits": {
		"procarray.wait.checked", "procarray.wait.stored", "marks.add.leaf", "procarray.wait.marked", "lock.defer.noted", "lock.work.taken",
		"marks.drain.top", "procarray.wait.unlisted", "procarray.wait.passed", "procarray.wait.chained", "procarray.wait.withdrawn",
	},
	"commits": {"procarray.end.cleared", "procarray.end.listed", "procarray.wait.released", "slot.wake.owed", "lock.release.entered", "lock.release.freed"},
}

// Others wait for the victim's transaction and for one that outlives it, and nobody calls Recover.
func TestKillAWaiterOrAnEnderAtEachStep(t *testing.T) {
	for _, point := range allPoints(t) {
		if strings.HasPrefix(point, "procarray.wait.") && point != pointOfABreak &&
			!slices.Contains(stepsOfAWait["waits"], point) && !slices.Contains(stepsOfAWait["commits"], point) {
			t.Errorf("nobody is killed at %s", point)
		}
	}
	for act, points := range stepsOfAWait {
		for _, point := range points {
			t.Run(act+"/"+point, func(t *testing.T) { killBesideWaiters(t, act, point) })
		}
	}
}

func killBesideWaiters(t *testing.T, act, point string) {
	seg, set := settest.Segment(t)
	array := must(procarray.Open(set, "array", procarray.Config{Resolve: settled}))
	wait := func(id procarray.ID) <-chan error {
		return settest.Go(func() error { return array.Wait(t.Context(), id) })
	}
	first, _ := openTransaction(array)
	second, _ := openTransaction(array)
	others := []*procarray.Proc{first, second}
	victim := peertest.Start(t, seg, doomedWaiter, act, point)
	victim.Expect("3")
	forVictim, forSurvivor := []<-chan error{wait(3), wait(3)}, []<-chan error{wait(1)}
	for range 7 {
		p, _ := openTransaction(array)
		others = append(others, p)
	}
	forSurvivor = append(forSurvivor, wait(10)) // which shares a bucket with 2
	settest.AwaitAsleep(t, set, len(forVictim)+len(forSurvivor))
	victim.Send("go").Exits(-1)
	for _, result := range forVictim {
		settest.Expect(t, result)
	}

	// The victim's slot is free again, and its wait counts for no later owner.
	forSurvivor = append(forSurvivor, wait(2))
	seg.Recover()
	settest.AwaitAsleep(t, set, len(forSurvivor))
	settest.AwaitWaiters(t, array, len(forSurvivor))
	for _, p := range others {
		check(t, p.Commit(t.Context()))
	}
	for _, result := range forSurvivor {
		settest.Expect(t, result)
	}
}

const pointOfABreak = "procarray.wait.broken"

var doomedBreaker = peertest.Register("doomed breaker", func(seg *shm.Segment, _ []string) error {
	dieAt(pointOfABreak)
	arrayIn(seg, func(context.Context, procarray.ID) error { return errors.New("no log") })
	fmt.Println("open")
	select {}
})

func TestKillAResolverAsItBreaksTheArray(t *testing.T) {
	seg, set := settest.Segment(t)
	array := must(procarray.Open(set, "array", procarray.Config{}))
	victim := peertest.Start(t, seg, doomedBreaker)
	victim.Expect("open")
	member := peertest.Start(t, seg, doomedMember)
	member.Expect("1 2")
	result := settest.Go(func() error { return array.Wait(t.Context(), 1) })
	settest.AwaitAsleep(t, set, 1)
	member.Kill()
	victim.Exits(-1)
	settest.Expect(t, result, procarray.ErrBroken)
}
