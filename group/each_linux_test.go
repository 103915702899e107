package group_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

var errOdd = errors.New("odd")

// negate answers each item with its negative, and fails the odd ones.
func negate(items []int, errs []error) error {
	if len(errs) != len(items) || slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return fmt.Errorf("%d items came with the errors %v", len(items), errs)
	}
	for i, item := range items {
		if items[i] = -item; item%2 != 0 {
			errs[i] = fmt.Errorf("%d is %w", item, errOdd)
		}
	}
	return nil
}

// callNegate fails unless it has negate's answer, or the item as given and a context's error.
func callNegate(ctx context.Context, g *group.Group[int], item int) error {
	got, err := g.Call(ctx, item)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) && got == item {
		return nil
	}
	if got != -item {
		return fmt.Errorf("item %d came back as %d, with error %w", item, got, err)
	}
	return checkNegate(item, err)
}

func checkNegate(item int, err error) error {
	if item%2 == 0 {
		return err
	}
	if !errors.Is(err, errOdd) || err.Error() != fmt.Sprint(item, " is odd") {
		return fmt.Errorf("item %d got error %w", item, err)
	}
	return nil
}

// Slots pass between Submit, Call and calls that give up, and are trimmed meanwhile.
func TestNoCallerGetsAnothersResult(t *testing.T) {
	const parties, each = 100, 30
	for _, maxItems := range []int{0, 5} {
		batches := 0
		settest.Each(t, opener(group.Config[int]{MaxItems: maxItems, Errors: []error{errOdd}, RunEach: func(items []int, errs []error) error {
			if batches++; batches%50 == 0 {
				runtime.GC()
			}
			runtime.Gosched()
			return negate(items, errs)
		}}), func(t *testing.T, w world) {
			settest.Together(t, parties, func(party int) (err error) {
				for i := 0; i < each && err == nil; i++ {
					switch item, g := 1+party*each+i, w.At(party); (party + i) % 3 {
					case 0:
						err = checkNegate(item, g.Submit(t.Context(), item))
					case 1:
						err = callNegate(t.Context(), g, item)
					default:
						ctx, cancel := context.WithCancel(t.Context())
						go func() { runtime.Gosched(); cancel() }()
						err = callNegate(ctx, g, item)
					}
				}
				return err
			})
		})
	}
}

func TestFailedBatchOutranksItsItemsErrors(t *testing.T) {
	for name, c := range map[string]struct {
		end  func() error
		want error
	}{
		"error": {func() error { return errDisk }, errDisk},
		"panic": {func() error { panic("no") }, group.ErrPanicked},
	} {
		t.Run(name, func(t *testing.T) {
			settest.Each(t, opener(group.Config[int]{Errors: []error{errOdd}, RunEach: func(items []int, errs []error) error {
				if err := negate(items, errs); items[0] != -1 {
					return err
				}
				return c.end()
			}}), func(t *testing.T, w world) {
				if got, err := w.At(0).Call(t.Context(), 1); got != -1 || !errors.Is(err, c.want) || errors.Is(err, errOdd) {
					t.Errorf("got %d and %v, want -1 and %v alone", got, err, c.want)
				}
				settest.Check(t, callNegate(t.Context(), w.At(0), 2))
			})
		})
	}
}

func TestItemsErrorCrossesASegmentAsAPeerError(t *testing.T) {
	_, set := settest.Segment(t)
	g, err := opener(group.Config[int]{RunEach: func(_ []int, errs []error) error {
		errs[0] = fmt.Errorf("put: %w", &shm.PeerError{Code: 42, Errno: errDisk, Text: "bad sector"})
		return nil
	}})(set)
	settest.Check(t, err)
	want := shm.PeerError{Code: 42, Errno: errDisk, Text: "put: bad sector"}
	if got, ok := errors.AsType[*shm.PeerError](g.Submit(t.Context(), 0)); !ok || *got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// holdInEnter returns a Config.Enter that holds each leader until a value is sent.
func holdInEnter() (enter func(context.Context, *sema.Slot) error, entered <-chan struct{}, proceed chan<- struct{}) {
	in, out := make(chan struct{}, 1), make(chan struct{}, 1)
	return func(context.Context, *sema.Slot) error { in <- struct{}{}; <-out; return nil }, in, out
}

func TestAbandonedItemsResultNeverReachesItsSlotsNextCall(t *testing.T) {
	var s *script
	enter, entered, proceed := holdInEnter()
	settest.Each(t, opener(group.Config[int]{Enter: enter, RunEach: func(items []int, errs []error) error {
		return errors.Join(s.run(items), negate(items, errs))
	}}), func(t *testing.T, w world) {
		s = newScript(t)
		g := w.At(1).With(settest.Slot(t, w.Set(1)))
		leader := submit(t.Context(), w.At(0), 0)
		settest.Receive(t, entered)
		ctx, cancel := context.WithCancel(t.Context())
		quitter := settest.Go(func() error { return callNegate(ctx, g, 1) })
		settest.AwaitAsleep(t, w.Set(0), 1)
		proceed <- struct{}{}
		s.expect(0, 1)
		cancel()
		settest.Expect(t, quitter)

		next := settest.Go(func() error { return callNegate(t.Context(), g, 2) })
		settest.AwaitAsleep(t, w.Set(0), 1)
		s.succeed()
		settest.Expect(t, leader)
		settest.Receive(t, entered)
		proceed <- struct{}{}
		s.expect(2)
		s.succeed()
		settest.Expect(t, next)
	})
}

// A parcel is an item, a result or an error whose end the collector reports.
type parcel struct{ _ [64]byte }

func (*parcel) Error() string { return "parcel" }

func TestGroupKeepsNoItemResultOrErrorAlive(t *testing.T) {
	for name, end := range map[string]func(fresh func() *parcel) error{
		"item errors": func(func() *parcel) error { return nil },
		"batch error": func(fresh func() *parcel) error { return fresh() },
		"panic":       func(fresh func() *parcel) error { panic(fresh()) },
		"Goexit":      func(func() *parcel) error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			made := make(chan weak.Pointer[parcel], 32)
			fresh := func() *parcel { p := new(parcel); made <- weak.Make(p); return p }
			set, err := sema.NewSet(sema.SetConfig{Slots: 8})
			settest.Check(t, err)
			defer set.Close()
			enter, entered, proceed := holdInEnter()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var quitters, all sync.WaitGroup
			g, err := group.Open(set, "", group.Config[*parcel]{NeverReused: true, Enter: enter, RunEach: func(items []*parcel, errs []error) error {
				cancel()
				quitters.Wait()
				for i := range items {
					items[i], errs[i] = fresh(), fresh()
				}
				return end(fresh)
			}})
			settest.Check(t, err)
			all.Go(func() { _, _ = g.Call(t.Context(), fresh()) })
			settest.Receive(t, entered)
			for callers, ctx := range map[*sync.WaitGroup]context.Context{&quitters: ctx, &all: t.Context()} {
				callers.Go(func() { _, _ = g.Call(ctx, fresh()) })
				callers.Go(func() { _ = g.Submit(ctx, fresh()) })
			}
			settest.AwaitAsleep(t, set, 4)
			proceed <- struct{}{}
			all.Wait()

			runtime.GC()
			for close(made); len(made) > 0; {
				if (<-made).Value() != nil {
					t.Error("a parcel is still alive")
				}
			}
			runtime.KeepAlive(g)
		})
	}
}

func TestGroupKeepsNoResultForASubmitThatFollowsACall(t *testing.T) {
	var result weak.Pointer[parcel]
	g := group.New(group.Config[*parcel]{Run: func(items []*parcel) error {
		items[0] = new(parcel)
		result = weak.Make(items[0])
		return nil
	}})
	if got, err := g.Call(t.Context(), nil); err != nil || got == nil || got != result.Value() {
		t.Fatalf("got %p and %v, want what Run left", got, err)
	}
	settest.Check(t, g.Submit(t.Context(), nil))
	if runtime.GC(); result.Value() != nil {
		t.Error("the result is still alive")
	}
	runtime.KeepAlive(g)
}

func TestLoneCallAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	settest.Each(t, opener(group.Config[int]{RunEach: negate, WaitOut: true}), func(t *testing.T, w world) {
		if n := testing.AllocsPerRun(200, func() { settest.Check(t, callNegate(t.Context(), w.At(0), 1000)) }); n != 0 {
			t.Errorf("%v allocations per Call", n)
		}
	})
}
