//go:build linux && pausepoints

package hostile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// An engine checks its array's answers against what its Resolve has done.
type engine struct {
	w         *world
	resolving atomic.Bool
	mu        sync.Mutex
	resolved  []procarray.ID
}

// A node is one process of an engine.
type node struct {
	*procarray.Array
	seg *shm.Segment
	set *sema.Set
}

func (e *engine) open(resolves bool) (n node) {
	var cfg procarray.Config
	if resolves {
		cfg.Resolve = e.resolve
	}
	n.seg = e.w.process()
	n.set = must(sema.OpenSet(n.seg, "set", e.w.config()))
	n.Array = must(procarray.Open(n.set, "array", cfg))
	return n
}

func (e *engine) resolve(ctx context.Context, id procarray.ID) error {
	e.w.require(!e.resolving.Swap(true), "there is one resolver at a time")
	defer e.resolving.Store(false)
	if e.w.yield(); ctx.Err() != nil {
		return ctx.Err()
	}
	e.w.require(!e.isResolved(id), "an ID is resolved once")
	e.mu.Lock()
	defer e.mu.Unlock()
	e.resolved = append(e.resolved, id)
	return nil
}

func (e *engine) isResolved(id procarray.ID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.resolved, id)
}

// doomed returns a process with a transaction open, which must have ended by the end.
func (e *engine) doomed(survivor node) (set *sema.Set, id procarray.ID) {
	n := e.open(false)
	id = must(must(n.Join(forever)).ID(forever))
	e.w.finally(func() {
		survivor.seg.Recover() // in a bubble no notification arrives; this repairs only what is due
		e.w.require(e.isResolved(id) && !must(survivor.InProgress(forever, id)), "each ID in doubt is resolved, and ends")
	})
	return n.set, id
}

func (e *engine) watch(n node, id procarray.ID) func() {
	p := must(n.Join(forever))
	return func() {
		var snap procarray.Snapshot
		own := must(p.ID(forever))
		e.w.ok(p.Commit(forever))
		e.w.ok(p.Snapshot(forever, &snap))
		e.w.require(snap.Visible(own) && (!snap.Visible(id) || e.isResolved(id)), "no ID ends before it is resolved")
	}
}

func TestExploreDoubt(t *testing.T) {
	explore(t, []scenario{
		{"a member goes beside a snapshot", "procarray. lock.read.counted lock.try.claimed lock.defer.", func(w *world) {
			e := &engine{w: w}
			survivor := e.open(true)
			set, id := e.doomed(survivor)
			w.party("reader", e.watch(survivor, id))
			w.party("closer", func() { w.ok(set.Close()); survivor.seg.Recover() })
		}},
		{"another goes as the resolver resigns", "procarray.resolve.", func(w *world) {
			e := &engine{w: w}
			a, b := e.open(true), e.open(true)
			first, _ := e.doomed(a)
			second, _ := e.doomed(a)
			w.ok(first.Close())
			w.party("a", a.seg.Recover)
			w.party("b", func() { w.ok(second.Close()); b.seg.Recover() })
		}},
		{"the resolver closes", "procarray.resolve. repair.region.", func(w *world) {
			e := &engine{w: w}
			survivor, closing := e.open(true), e.open(true)
			set, _ := e.doomed(survivor)
			w.ok(set.Close())
			w.party("resolver", closing.seg.Recover)
			w.party("closer", func() { w.ok(closing.set.Close()) })
			w.party("survivor", survivor.seg.Recover)
		}},
	})
}

func arrayIn(seg *shm.Segment, resolve func(context.Context, procarray.ID) error) *procarray.Array {
	return must(procarray.Open(must(settest.Open(seg)), "array", procarray.Config{Resolve: resolve}))
}

var (
	doomedMember = peertest.Register("doomed member", func(seg *shm.Segment, _ []string) error {
		array := arrayIn(seg, nil)
		fmt.Println(must(must(array.Join(forever)).ID(forever)), must(must(array.Join(forever)).ID(forever)))
		select {}
	})
	doomedResolver = peertest.Register("doomed resolver", func(seg *shm.Segment, args []string) error {
		dieAt(args[0])
		arrayIn(seg, func(_ context.Context, id procarray.ID) error {
			fmt.Println(id)
			return nil
		})
		select {}
	})
)

var pointsOfADoubt = []string{
	"procarray.resolve.stored", "procarray.repair.doubted", "procarray.resolve.claimed", "procarray.resolve.returned",
	"procarray.resolve.counted", "procarray.resolve.ended", "procarray.resolve.finished",
}

// The victim is the first to open the array after its members' death.
func TestKillAResolverAtEachStep(t *testing.T) {
	for _, point := range pointsOfADoubt {
		t.Run(point, func(t *testing.T) {
			seg, set := settest.Segment(t)
			member := peertest.Start(t, seg, doomedMember)
			member.Expect("1 2")
			member.Kill()
			victim := peertest.Start(t, seg, doomedResolver, point)
			victim.Exits(-1)

			var resolved []string
			for line := range victim.Lines() {
				resolved = append(resolved, line)
			}
			opened, again := make(chan *procarray.Array, 1), map[procarray.ID]bool{}
			array := must(procarray.Open(set, "array", procarray.Config{Resolve: func(ctx context.Context, id procarray.ID) error {
				array := <-opened
				if opened <- array; again[id] || !must(array.InProgress(ctx, id)) {
					t.Errorf("%d has ended already", id)
				}
				again[id], resolved = true, append(resolved, fmt.Sprint(id))
				return nil
			}}))
			opened <- array
			seg.Recover()
			slices.Sort(resolved)
			if oldest := must(array.OldestXmin(t.Context())); oldest != 3 || !slices.Equal(slices.Compact(resolved), []string{"1", "2"}) {
				t.Errorf("the oldest is %d after %v were resolved", oldest, resolved)
			}
		})
	}
}

var loneMember = peertest.Register("lone member", func(seg *shm.Segment, args []string) error {
	dieAt(args[0])
	fmt.Println(must(must(loneArray(seg, nil).Join(forever)).ID(forever)))
	select {}
})

func loneArray(seg *shm.Segment, resolve func(context.Context, procarray.ID) error) *procarray.Array {
	return must(procarray.Open(must(sema.OpenSet(seg, "lone", sema.SetConfig{Slots: 1})), "array", procarray.Config{Resolve: resolve}))
}

// The ring's next place is then its last too.
func TestKillAnEvictorOnASetOfOneSlot(t *testing.T) {
	seg := peertest.Segment(t, sema.SetSize(1)+procarray.Size(1))
	for id := range procarray.ID(2) {
		member := peertest.Start(t, seg, loneMember, "")
		member.Expect(fmt.Sprint(id + 1))
		member.Kill()
		peertest.Start(t, seg, loneMember, "procarray.resolve.stored").Exits(-1)
		survivor, resolved := peertest.Attach(t, seg), make(chan procarray.ID, 1)
		loneArray(survivor, func(_ context.Context, id procarray.ID) error { resolved <- id; return nil })
		if survivor.Recover(); len(resolved) == 0 {
			t.Fatalf("%d was never resolved", id+1)
		}
		check(t, survivor.Close())
	}
}

// It has no slot, and the survivor has already looked and left the work to it.
func TestKillAResolverThatAnotherHasDeferredTo(t *testing.T) {
	seg, set := settest.Segment(t)
	member := peertest.Start(t, seg, doomedMember)
	member.Expect("1 2")
	member.Kill()
	victim := peertest.Start(t, seg, hungResolver)
	victim.Expect("resolving")
	victim.Stop()
	resolved := make(chan procarray.ID, 2)
	must(procarray.Open(set, "array", procarray.Config{Resolve: func(_ context.Context, id procarray.ID) error { resolved <- id; return nil }}))
	if seg.Recover(); len(resolved) != 0 {
		t.Fatal("two resolvers ran at once")
	}
	victim.Kill()
	if first, second := settest.Receive(t, resolved), settest.Receive(t, resolved); first+second != 3 {
		t.Errorf("%d and %d were resolved", first, second)
	}
}

var hungResolver = peertest.Register("hung resolver", func(seg *shm.Segment, _ []string) error {
	resolving := make(chan struct{})
	arrayIn(seg, func(context.Context, procarray.ID) error { close(resolving); select {} })
	<-resolving
	fmt.Println("resolving")
	select {}
})
