package edges

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestSegmentCloseEndsNestedWaitsInAnyOrderOfOpening(t *testing.T) {
	for name, openInner := range map[string]func(*shm.Segment) (wait func(context.Context) error){
		"semaphore": func(seg *shm.Segment) func(context.Context) error {
			return must(sema.OpenSemaphore(seg, "inner")).Wait
		},
		"another set": func(seg *shm.Segment) func(context.Context) error {
			r := must(cond.Open(must(sema.OpenSet(seg, "inner", sema.SetConfig{Slots: 1})), "registry"))
			return func(ctx context.Context) error { return r.Wait(ctx, func() bool { return false }) }
		},
	} {
		for _, innerFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/first=", innerFirst), func(t *testing.T) {
				seg := peertest.Segment(t, 2*sema.SetSize(settest.Slots)+settest.Room)
				var wait func(context.Context) error
				if innerFirst {
					wait = openInner(seg)
				}
				seg.OnClose(func() {}) // a user's hook in between changes nothing
				entered := make(chan struct{})
				g := must(group.Open(must(settest.Open(seg)), "group", group.Config[int]{
					Enter: func(ctx context.Context, _ *sema.Slot) error { close(entered); return wait(ctx) },
					Run:   func([]int) error { return nil },
				}))
				if !innerFirst {
					wait = openInner(seg)
				}
				submitted := settest.Go(func() error { return g.Submit(background, 1) })
				settest.Receive(t, entered)
				settest.Expect(t, settest.Go(seg.Close))
				settest.Expect(t, submitted, sema.ErrClosed)
			})
		}
	}
}

func TestLastCloseHookCanStillUseThePrimitives(t *testing.T) {
	seg, set := settest.Segment(t)
	s, tokens := subjects["group"](set), must(sema.OpenSemaphore(seg, "tokens"))
	results := make(chan error, 2)
	seg.OnClose(func() {
		results <- s.use(background, nil)
		results <- tokens.Post()
	})
	wantError(t, seg.Close(), nil)
	settest.Expect(t, results)
	settest.Expect(t, results)
}

func TestConditionReadFromAClosedSegmentIsNoSuccess(t *testing.T) {
	for _, closeAt := range []int{1, 2} { // before registering, and after
		seg, set := settest.Segment(t)
		r, busy := must(cond.Open(set, "registry")), must(seg.Region("busy", 1))
		busy[0] = 1
		checks := 0
		wantError(t, r.Wait(background, func() bool {
			if checks++; checks == closeAt {
				settest.Expect(t, settest.Go(seg.Close))
			}
			return busy[0] == 0
		}), sema.ErrClosed)
	}
}

func TestCloseUnderTheLockThatAConditionTakes(t *testing.T) {
	set := newSet(t, 1)
	r := must(cond.Open(set, "registry"))
	var mu sync.Mutex
	stop := false
	waited := settest.Go(func() error {
		return r.Wait(background, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return stop
		})
	})
	settest.AwaitAsleep(t, set, 1)
	mu.Lock()
	stop = true
	r.Broadcast()
	settest.Expect(t, settest.Go(set.Close))
	mu.Unlock()
	settest.Expect(t, waited)
}

func TestSegmentClosesAfterAWaitInABubble(t *testing.T) {
	seg, _ := settest.Segment(t)
	tokens := must(sema.OpenSemaphore(seg, "tokens"))
	synctest.Test(t, func(t *testing.T) {
		waited := settest.Go(func() error { return tokens.Wait(background) })
		for observe.Read(tokens).Waits.Asleep == 0 {
			runtime.Gosched()
		}
		wantError(t, tokens.Post(), nil)
		wantError(t, <-waited, nil)
	})
	wantError(t, seg.Close(), nil)
}
