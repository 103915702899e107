//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

// audited is a group that records what it runs.
type audited struct {
	*group.Group[int]
	w       *world
	set     *sema.Set
	ran     []int
	running atomic.Bool
}

func newAudited(w *world, maxItems int) *audited {
	a := &audited{w: w, set: w.localSet()}
	a.Group = must(group.Open(a.set, "", group.Config[int]{MaxItems: maxItems, Run: func(items []int) error {
		w.require(!a.running.Swap(true), "batches never overlap")
		w.yield()
		for _, item := range items {
			w.require(!slices.Contains(a.ran, item), "each item runs once")
			a.ran = append(a.ran, item)
		}
		a.running.Store(false)
		return nil
	}}))
	return a
}

func (a *audited) member(ctx context.Context, items ...int) func() {
	g := a.With(slot(a.set))
	return func() {
		for _, item := range items {
			err := g.Submit(ctx, item)
			a.w.ok(err, context.Canceled)
			withdrawn := errors.Is(err, group.ErrNeverRan)
			a.w.finally(func() {
				a.w.require(slices.Contains(a.ran, item) != withdrawn, "an item runs unless it is withdrawn")
			})
			ctx = forever
		}
	}
}

func TestExploreGroup(t *testing.T) {
	const points = "group. marks. slot.sleep.checked slot.wake.entered"
	scenarios := []scenario{
		{"two members", "group. marks.", func(w *world) {
			a := newAudited(w, 0)
			w.party("member 1", a.member(forever, 1))
			w.party("member 2", a.member(forever, 2))
		}},
		{"a member rejoins", points, func(w *world) {
			a := newAudited(w, 0)
			w.party("member 1", a.member(forever, 1, 2))
			w.party("member 2", a.member(forever, 3))
		}},
		{"a cancelled member rejoins", points, func(w *world) {
			a := newAudited(w, 0)
			w.party("member 1", a.member(forever, 1))
			w.party("member 2", a.member(w.cancelled(), 2, 3))
		}},
	}
	for name, maxItems := range map[string]int{"": 0, " under a cap": 1} {
		scenarios = append(scenarios, scenario{"the successor cancels" + name, points, func(w *world) {
			a := newAudited(w, maxItems)
			w.party("leader", a.member(forever, 1))
			w.party("successor", a.member(w.cancelled(), 2))
			w.party("last", a.member(forever, 3))
		}})
	}
	explore(t, scenarios)
}

// Every other member is stopped, and the group is polled once.
func TestExploreStoppedSuccessor(t *testing.T) {
	var scenarios []scenario
	for name, maxItems := range map[string]int{"no cap": 0, "a cap": 1} {
		scenarios = append(scenarios, scenario{name, "group.lead. group.resign. slot.sleep.checked", func(w *world) {
			var ran []int
			finish, resume := make(chan struct{}), make(chan struct{})
			cfg := group.Config[int]{MaxItems: maxItems, Run: func(items []int) error {
				<-finish
				ran = append(ran, items...)
				return nil
			}}
			set := w.sharedSet()
			g := must(group.Open(set, "group", cfg))
			var running sync.WaitGroup
			for item := range 5 {
				view, stops := g.With(slot(set)), item%2 == 1
				if !stops {
					running.Add(1)
				}
				w.partyUnderWay("member", func() {
					if stops {
						w.stopAt("group.submit.marked", resume)
					} else {
						defer running.Done()
					}
					w.ok(view.Submit(forever, item))
				})
			}
			close(finish)
			time.Sleep(beforeAPoll)
			w.party("poll", func() { observe.Read(g) })
			w.party("SIGCONT", func() { running.Wait(); close(resume) })
			w.finally(func() { w.require(slices.Equal(ran, []int{0, 1, 2, 3, 4}), "each item runs once, in order") })
		}})
	}
	explore(t, scenarios)
}

// answering is a group that negates its items and fails the odd ones. An item is lent
// for as long as its call lasts.
type answering struct {
	*group.Group[int]
	w       *world
	set     *sema.Set
	waitOut bool
	lent    [5]atomic.Bool
}

var errOdd = errors.New("odd")

func newAnswering(w *world, waitOut bool) *answering {
	a := &answering{w: w, set: w.localSet(), waitOut: waitOut}
	a.Group = must(group.Open(a.set, "", group.Config[int]{WaitOut: waitOut, RunEach: func(items []int, errs []error) error {
		w.yield()
		for i, item := range items {
			w.require(item > 0, "a result is never run as an item")
			w.require(!waitOut || item < 0 || a.lent[item].Load(), "no call returns while its batch runs")
			if items[i] = -item; item%2 != 0 {
				errs[i] = errOdd
			}
		}
		return nil
	}}))
	return a
}

func (a *answering) caller(ctx context.Context, items ...int) func() {
	g := a.With(slot(a.set))
	return func() {
		for _, item := range items {
			a.lent[item].Store(true)
			got, err := g.Call(ctx, item)
			a.lent[item].Store(false)
			if a.w.ok(err, errOdd, context.Canceled, group.ErrClosed) || errors.Is(err, errOdd) {
				a.w.require(got == -item && (err == nil) == (item%2 == 0), "a caller gets its own result and error")
			} else {
				a.w.require(got == item, "an unanswered item comes back as given")
				a.w.require(!a.waitOut || !errors.Is(err, group.ErrOutcomeUnknown), "a batch that is waited out has a known outcome")
			}
			ctx = forever
		}
	}
}

func TestExploreResults(t *testing.T) {
	const points = "group.submit.marked group.collect. group.store. group.publish. group.withdraw. group.waitout. slot.sleep.checked"
	explore(t, []scenario{
		{"a cancelled caller rejoins", points, func(w *world) {
			a := newAnswering(w, false)
			w.party("caller 1", a.caller(forever, 1))
			w.party("caller 2", a.caller(w.cancelled(), 3, 2))
		}},
		{"a cancelled caller waits out", points, func(w *world) {
			a := newAnswering(w, true)
			w.party("caller 1", a.caller(forever, 1))
			w.party("caller 2", a.caller(w.cancelled(), 2))
		}},
		{"the set closes under a batch", points, func(w *world) {
			a := newAnswering(w, true)
			w.party("caller 1", a.caller(forever, 1))
			w.party("caller 2", a.caller(forever, 2))
			w.party("closer", func() { w.ok(a.set.Close()) })
		}},
	})
}

func TestExploreProcArray(t *testing.T) {
	const points = "procarray. lock.read. lock.write.claimed lock.try. lock.release.freed group.lead. group.submit.marked"
	explore(t, []scenario{
		{"no running ID is seen as ended", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			slow, quick := must(array.Join(forever)), must(array.Join(forever))
			var snap procarray.Snapshot
			var open procarray.ID
			w.party("slow", func() { open = must(slow.ID(forever)) })
			w.party("quick", func() {
				id := must(quick.ID(forever))
				w.ok(quick.Commit(forever))
				w.ok(quick.Snapshot(forever, &snap))
				w.require(snap.Visible(id), "a commit is seen")
			})
			w.finally(func() { w.require(!snap.Visible(open), "a running ID is not seen") })
		}},
		{"the horizon never passes a snapshot", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			old, reader := must(array.Join(forever)), must(array.Join(forever))
			must(old.ID(forever))
			var snap procarray.Snapshot
			var horizon procarray.ID
			w.party("reader", func() { w.ok(reader.Snapshot(forever, &snap)) })
			w.party("vacuum", func() {
				w.ok(old.Commit(forever))
				horizon = must(array.OldestXmin(forever))
			})
			w.finally(func() { w.require(horizon <= snap.Xmin(), "the horizon is no later than the snapshot") })
		}},
		{"a snapshot is of one moment", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			first, second, reader := must(array.Join(forever)), must(array.Join(forever)), must(array.Join(forever))
			running, ended := must(first.ID(forever)), must(second.ID(forever))
			var snap procarray.Snapshot
			w.party("reader", func() { w.ok(reader.Snapshot(forever, &snap)) })
			w.party("writer", func() { w.ok(second.Commit(forever)) })
			w.finally(func() {
				w.require(!snap.Visible(running), "a running ID is not seen")
				w.ok(reader.Snapshot(forever, &snap))
				w.require(snap.Visible(ended) && !snap.Visible(running), "a torn copy is not used again")
			})
		}},
		{"a snapshot sees an abort that was left to the lock's holder", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			leaver, other, reader := must(array.Join(forever)), must(array.Join(forever)), must(array.Join(forever))
			id := must(leaver.ID(forever))
			must(other.ID(forever))
			w.party("holder", func() { w.ok(other.Commit(forever)) })
			w.party("leaver", func() {
				var snap procarray.Snapshot
				leaver.Leave()
				w.yield()
				w.ok(reader.Snapshot(forever, &snap))
				w.require(snap.Visible(id), "it has ended")
			})
		}},
		{"the horizon never falls", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			old, reader := must(array.Join(forever)), must(array.Join(forever))
			must(old.ID(forever))
			w.party("reader", func() { w.ok(reader.Snapshot(forever, new(procarray.Snapshot))) })
			w.party("vacuum", func() {
				w.ok(old.Commit(forever))
				before := must(array.OldestXmin(forever))
				w.require(must(array.OldestXmin(forever)) >= before, "it does not fall")
			})
		}},
		{"three commits", points, func(w *world) {
			array := must(procarray.New(procarray.Config{}))
			for _, name := range []string{"A", "B", "C"} {
				p := must(array.Join(forever))
				id := must(p.ID(forever))
				w.party(name, func() {
					w.ok(p.Commit(forever))
					w.require(!must(array.InProgress(forever, id)), "a committed ID has ended")
				})
			}
		}},
	})
}
