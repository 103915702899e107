package syncrep

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// waits starts one wait, and returns once source counts it.
func waits(t *testing.T, source observe.Source, wait func() error) <-chan error {
	t.Helper()
	before, result := depth(source), settest.Go(wait)
	for deadline := time.Now().Add(peertest.Patience); depth(source) == before; runtime.Gosched() {
		if len(result) != 0 || time.Now().After(deadline) {
			t.Fatal("a call did not wait")
		}
	}
	return result
}

func waitsFor(ctx context.Context, t *testing.T, q *Queue, pos Position) <-chan error {
	t.Helper()
	return waits(t, q, func() error { return q.Wait(ctx, pos) })
}

func TestReleaseCostsOneEntryForEachProcess(t *testing.T) {
	const crowd = 4 * testSlots // which could not each have a slot
	seg := newSegment(t)
	set, advancer := openSet(seg), openQueue(peertest.Attach(t, seg))
	handles := []*Queue{must(OpenQueue(set, regionName)), must(OpenQueue(set, regionName))}
	var results []<-chan error
	for i := range crowd {
		q := handles[i%2]
		if i%64 == 1 {
			q = q.With(must(set.Acquire(sema.Auto)))
		}
		results = append(results, waitsFor(t.Context(), t, q, Position(crowd-i)))
	}
	settest.AwaitAsleep(t, set, crowd)
	entries := 0
	for _, e := range advancer.view.Core.entries.All() {
		if isWaiting(e.status.Load()) {
			entries++
		}
	}
	if entries > 1 || depth(advancer) != crowd {
		t.Fatalf("%d waiters have %d entries", depth(advancer), entries)
	}
	for pos := range Position(crowd) {
		wantError(t, advancer.Advance(pos+1))
		settest.Expect(t, results[crowd-1-pos])
		if got, want := depth(advancer), int(crowd-1-pos); got < want {
			t.Fatalf("at %d, %d are left waiting, want %d", pos+1, got, want)
		}
	}
}

func TestQueueGivesItsSlotBackWithItsLastBorrower(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 2}))
	defer set.Close()
	q := must(OpenQueue(set, ""))
	borrower := waitsFor(background, t, q, 1)
	owner := waitsFor(background, t, q.With(must(set.Acquire(sema.Auto))), 2)
	wantError(t, q.Advance(1))
	settest.Expect(t, borrower)
	must(set.Acquire(sema.Auto))
	wantError(t, q.Wait(background, 2), sema.ErrNoSlots)
	wantError(t, q.Advance(2))
	settest.Expect(t, owner)
}

func TestWaitsThatWereReachedOutrankWhatFollows(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*Queue) error
		want error
	}{
		"fail":  {func(q *Queue) error { return q.Fail(background, numbered(1)) }, numbered(1)},
		"reset": {func(q *Queue) error { return errors.Join(q.Reset(background, 0, numbered(1)), q.Advance(9)) }, numbered(1)},
		"close": {func(q *Queue) error { q.CloseWithError(numbered(1)); return nil }, numbered(1)},
	} {
		t.Run(name, func(t *testing.T) {
			eachQueue(t, func(t *testing.T, waiters, leader *Queue) {
				var results []<-chan error
				for pos := range Position(4) {
					results = append(results, waitsFor(background, t, waiters, pos+1))
				}
				local := &waiters.view.Core.local.levels[0]
				local.Lock() // so that the watcher looks only after both
				wantError(t, errors.Join(leader.Advance(3), c.then(leader)))
				local.Unlock()
				for _, result := range results[:3] {
					settest.Expect(t, result)
				}
				settest.Expect(t, results[3], c.want)
			})
		})
	}
}

func TestAdvanceJustBeforeTheSegmentClosesCounts(t *testing.T) {
	for range 50 {
		seg := newSegment(t)
		q := openQueue(seg)
		unreached, first, second := waitsFor(background, t, q, 3), waitsFor(background, t, q, 1), waitsFor(background, t, q, 2)
		wantError(t, errors.Join(q.Advance(2), seg.Close()))
		settest.Expect(t, first)
		settest.Expect(t, second)
		settest.Expect(t, unreached, ErrClosed)
	}
}

func TestWaiverThatIsLiftedAtOnceReleasesEveryone(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, admin *Primary) {
		commit := func() error { return commits.Wait(background, Flush, 5) }
		first, second, local := waits(t, commits, commit), waits(t, commits, commit), &commits.view.Core.local.levels[Flush]
		local.Lock()
		wantError(t, errors.Join(admin.Configure(background, Config{}), admin.Configure(background, config("s1"))))
		local.Unlock()
		settest.Expect(t, first)
		settest.Expect(t, second)
		wantError(t, commits.Wait(shortly(t), Flush, 5), context.DeadlineExceeded)
	})
}

func TestStallKeepsItsAgeWhileWatchersComeAndGo(t *testing.T) {
	q := NewQueue()
	ctx, cancel := context.WithCancel(background)
	watcher := waitsFor(ctx, t, q, 1)
	other := waitsFor(t.Context(), t, q, 1)
	for observe.Read(q).Levels[0].Stalled < 5*time.Millisecond {
		time.Sleep(time.Millisecond)
	}
	joins := observe.Read(q).Locks[0].Acquired
	cancel()
	settest.Expect(t, watcher, context.Canceled)
	for observe.Read(q).Locks[0].Acquired < joins+2 { // one to leave, and one to join
		runtime.Gosched()
	}
	if age := observe.Read(q).Levels[0].Stalled; age < 5*time.Millisecond {
		t.Errorf("the stall is %v old", age)
	}
	wantError(t, q.Advance(1))
	settest.Expect(t, other)
}

func TestWaitAllocatesNothingInSteadyState(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	eachQueue(t, func(t *testing.T, waiters, advancer *Queue) {
		asked, pos := make(chan Position, 1), Position(0)
		defer close(asked)
		go func() {
			for pos := range asked {
				_ = advancer.Advance(pos) // a failure would hang the wait
			}
		}()
		if n := testing.AllocsPerRun(400, func() { pos++; asked <- pos; wantError(t, waiters.Wait(t.Context(), pos)) }); n != 0 {
			t.Errorf("%v allocations per wait", n)
		}
	})
}

func TestLocalListAgreesWithASortedSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var list localList
		var model []localItem
		rising := Position(0)
		for range rapid.IntRange(1, 600).Draw(t, "steps") {
			switch step := rapid.IntRange(0, 5).Draw(t, "step"); {
			case step < 3 || len(model) == 0:
				rising++
				w, pos := new(park.Waiter), rising-Position(step%2)*Position(rapid.Uint64Max(uint64(rising)).Draw(t, "back"))
				list.insert(w, pos)
				model = append(model, localItem{pos: pos, waiter: w})
				slices.SortStableFunc(model, func(a, b localItem) int { return cmp.Compare(a.pos, b.pos) })
			default:
				at := (step - 3) * (len(model) - 1) / 2
				list.remove(model[at].waiter)
				list.tidy()
				model = slices.Delete(model, at, at+1)
			}
			want := append(model, localItem{})[0]
			if pos, w := list.first(); pos != want.pos || w != want.waiter {
				t.Fatalf("the first is at %d, want %d", pos, want.pos)
			}
			if kept := len(list.sorted.Items) + len(list.heap.Items); kept > 2*len(model)+32 {
				t.Fatalf("%d items are kept for %d waiters", kept, len(model))
			}
		}
	})
}

func TestCrowdDoesNotKeepTheLastSlotFromAWaiterForIt(t *testing.T) {
	set := must(sema.NewSet(sema.SetConfig{Slots: 1, WaitForSlots: true}))
	defer set.Close()
	q := must(OpenQueue(set, ""))
	first := waitsFor(background, t, q, 1)
	acquired := settest.Go(func() error {
		slot, err := set.AcquireContext(background, sema.Auto)
		if err != nil {
			return err
		}
		return slot.Release()
	})
	for !*observe.Read(set).SlotWanted {
		runtime.Gosched()
	}
	later := settest.Go(func() error { return q.Wait(background, 2) })
	for observe.Read(set).Waits.SlotWaits < 2 && depth(q) < 2 {
		runtime.Gosched()
	}
	wantError(t, q.Advance(1))
	settest.Expect(t, first)
	settest.Expect(t, acquired)
	wantError(t, q.Advance(2))
	settest.Expect(t, later)
}
