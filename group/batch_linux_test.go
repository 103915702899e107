package group_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestItemsKeepTheirOrderOfArrival(t *testing.T) {
	scripted(t, group.Config[int]{}, func(t *testing.T, s *script) {
		first := s.lead()
		rest := s.queue(t.Context(), 9)
		s.succeed()
		s.expect(1, 2, 3, 4, 5, 6, 7, 8, 9)
		s.succeed()
		expectAll(t, append(rest, first))
		if sizes := observe.Read(s.At(1)).GroupSizes; sizes.Count() != 2 || sizes.Sum != 10 {
			t.Errorf("counted %d groups of %d items, want 2 and 10", sizes.Count(), sizes.Sum)
		}
		// One wake for the successor, and one batch for its followers.
		if woken := observe.Read(s.Set(0)).Waits.BatchSizes; woken.Count() > 2 {
			t.Errorf("%d flushes woke %d members, want at most 2 flushes", woken.Count(), woken.Sum)
		}
	})
}

func TestLeaderHandsOverAtTheCap(t *testing.T) {
	scripted(t, group.Config[int]{MaxItems: 3}, func(t *testing.T, s *script) {
		first := s.lead()
		rest := s.queue(t.Context(), 7)
		s.succeed()
		s.expect(1, 2, 3)
		late := submit(t.Context(), s.At(0), 8)
		settest.AwaitAsleep(t, s.Set(0), 7)
		s.succeed()
		s.expect(4, 5, 6)
		s.succeed()
		s.expect(7, 8)
		s.succeed()
		expectAll(t, append(rest, first, late))
	})
}

// Every other call races its cancellation, and the error must tell the truth.
func TestBatchesNeverOverlapAndItemsRunAsReported(t *testing.T) {
	const parties, each = 24, 200
	for _, maxItems := range []int{0, 1, 5} {
		var runs []int // plain memory: an overlap is a data race
		running := false
		settest.Each(t, opener(group.Config[int]{MaxItems: maxItems, Run: func(items []int) error {
			if running || maxItems != 0 && len(items) > maxItems {
				return errors.New("a batch overlaps another or passes the cap")
			}
			running = true
			runtime.Gosched()
			for _, item := range items {
				runs[item]++
			}
			running = false
			return nil
		}}), func(t *testing.T, w world) {
			runs = make([]int, parties*each)
			results := make([]error, len(runs))
			settest.Together(t, parties, func(party int) error {
				for item := party; item < len(runs); item += parties {
					ctx, cancel := context.WithCancel(t.Context())
					if item/parties%2 == 0 {
						go cancel()
					}
					results[item] = w.At(party).Submit(ctx, item)
					cancel()
				}
				return nil
			})
			for item, err := range results {
				want := 1
				if errors.Is(err, context.Canceled) && !errors.Is(err, group.ErrOutcomeUnknown) {
					want = 0
				}
				if runs[item] != want || err != nil && !errors.Is(err, context.Canceled) {
					t.Fatalf("cap %d: item %d ran %d times and got %v", maxItems, item, runs[item], err)
				}
			}
		})
	}
}

func TestLoneCallerNeitherAllocatesNorWakes(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	settest.Each(t, opener(group.Config[int]{Run: func([]int) error { return nil }}), func(t *testing.T, w world) {
		if n := testing.AllocsPerRun(200, func() { settest.Check(t, w.At(0).Submit(t.Context(), 1)) }); n != 0 {
			t.Errorf("%v allocations per Submit", n)
		}
		if n := observe.Read(w.Set(0)).Waits.BatchSizes.Sum; n != 0 {
			t.Errorf("%d wakes", n)
		}
	})
}

func TestEnterMayUseABorrowedSlotForOtherCalls(t *testing.T) {
	_, set := settest.Segment(t)
	inner, err := group.Open(set, "inner", group.Config[struct{}]{Run: func([]struct{}) error { return nil }})
	settest.Check(t, err)
	var id sema.ID
	outer, err := opener(group.Config[int]{
		Enter: func(ctx context.Context, slot *sema.Slot) error {
			id = slot.ID()
			return inner.With(slot).Submit(ctx, struct{}{})
		},
		Run: func([]int) error { return set.Post(id) }, // fails if the slot was given back
	})(set)
	settest.Check(t, err)
	settest.Check(t, outer.Submit(t.Context(), 1))
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	_, set := settest.Segment(t)
	run := func([]int) error { return nil }
	failure := func(_ any, err error) error { return err }
	settest.Check(t, failure(group.Open(set, "taken", group.Config[int]{Run: run})))
	for want, err := range map[string]error{
		"nil set":       failure(group.Open(nil, "g", group.Config[int]{Run: run})),
		"no Run":        failure(group.Open(set, "g", group.Config[int]{})),
		"both":          failure(group.Open(set, "g", group.Config[int]{Run: run, RunEach: negate})),
		"MaxItems":      failure(group.Open(set, "g", group.Config[int]{Run: run, MaxItems: -1})),
		"pointers":      failure(group.Open(set, "g", group.Config[string]{Run: func([]string) error { return nil }})),
		"another shape": failure(group.Open(set, "taken", group.Config[byte]{Run: func([]byte) error { return nil }})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
