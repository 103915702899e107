package inspect_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

func (s *service) sources() map[string]inspect.Source {
	return map[string]inspect.Source{
		"tokens": s.tokens, "memory": s.memory, "index": s.index, "commits": s.commits, "requests": s.requests,
		"changed": s.changed, "applied": s.applied, "visible": s.visible, "primary": s.primary,
	}
}

func eachHome(t *testing.T, test func(t *testing.T, s *service)) {
	for name, open := range map[string]func(*testing.T) *service{
		"growing": func(*testing.T) *service { return openOn(primitive.Private()) },
		"fixed":   func(*testing.T) *service { return openOn(must(sema.NewSet(sema.SetConfig{Slots: slots}))) },
		"shared":  func(t *testing.T) *service { return open(peertest.Segment(t, room), slots) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			if name != "growing" { // which needs no closing
				t.Cleanup(func() { s.set.Close() })
			}
			for _, how := range []string{"batch", "lock", "permits=3"} {
				s.stick(t.Context(), how)
			}
			test(t, s)
		})
	}
}

func TestPrimitiveOfThisProcessHasTheSameFigures(t *testing.T) {
	eachHome(t, func(t *testing.T, s *service) {
		self := process(os.Getpid(), inspect.Alive)
		for name, source := range s.sources() {
			s.stick(t.Context(), name+"=3")
			p := await(t, func() inspect.Primitive { return inspect.Of(source) }, waitersAre(3))
			equal(t, p.Waiting, []inspect.Waiting{{self, 3}})
			for _, h := range p.Holders {
				equal(t, h.Process, self)
			}
		}
	})
}

// In ordinary memory there is no poll, so it is the waiters that start the clock.
func TestFirstReadingHasTheAgeOfAHoldThatOthersWaitFor(t *testing.T) {
	const age = 50 * time.Millisecond
	eachHome(t, func(t *testing.T, s *service) {
		names := []string{"commits", "index", "memory"}
		for _, name := range names {
			s.stick(t.Context(), name+"=1")
		}
		await(t, func() inspect.Primitive { return inspect.Of(s.set) }, waitersAre(len(names)))
		time.Sleep(age + time.Millisecond)
		for _, name := range names {
			if holders := inspect.Of(s.sources()[name]).Holders; len(holders) != 1 || holders[0].Age < age {
				t.Errorf("%s: %+v", name, holders)
			}
		}
	})
}

func TestCancelledAndTimedOutWaitsAreEachCountedOnce(t *testing.T) {
	eachHome(t, func(t *testing.T, s *service) {
		for name, wait := range s.waits() {
			counter := inspect.Source(s.set)
			if name == "tokens" {
				counter = s.tokens
			}
			counted := func() [2]uint64 { w := observe.Read(counter).Waits; return [2]uint64{w.Cancelled, w.TimedOut} }
			for i, cause := range []error{context.Canceled, context.DeadlineExceeded} {
				want := counted()
				want[i] += 3
				ctx, end := context.WithCancel(ctx)
				ended := make(chan error)
				for range 3 {
					go func() { ended <- wait(endingWith{ctx, cause}) }()
				}
				await(t, func() inspect.Primitive { return inspect.Of(s.sources()[name]) }, waitersAre(3))
				end()
				for range 3 {
					if err := <-ended; !errors.Is(err, cause) {
						t.Fatalf("%s: got %v, want %v", name, err, cause)
					}
				}
				if got := counted(); got != want {
					t.Errorf("%s, %v: counted %v, want %v", name, cause, got, want)
				}
			}
		}
		before := observe.Read(s.set).Waits.TimedOut
		_, _ = must(s.requests.Connect(pipeline.ClientConfig{Timeout: time.Millisecond})).Call(ctx, nil, nil)
		equal(t, observe.Read(s.set).Waits.TimedOut, before+1)
	})
}

func TestIdleCallersThatGiveUpAreNotCounted(t *testing.T) {
	p := pipeline.New(pipeline.Config{})
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	check(p.Lead(ctx, func(l *pipeline.Leader) error {
		_, tookNone := l.Take(soon())
		_, reapedNone := must(p.Connect(pipeline.ClientConfig{})).Reap(soon())
		equal(t, []error{tookNone, reapedNone, p.Lead(soon(), nil)}, slices.Repeat([]error{context.DeadlineExceeded}, 3))
		return nil
	}))
	equal(t, observe.Read(p).Waits.TimedOut, 0)
}

func TestQueueThatEmptiesStartsItsStallAgain(t *testing.T) {
	queue := syncrep.NewQueue()
	first := must(queue.Enqueue(ctx, 1))
	await(t, func() inspect.Primitive { return inspect.Of(queue) }, func(p inspect.Primitive) bool { return p.Positions[0].Stalled > 50*time.Millisecond })
	first.Cancel()
	again := time.Now()
	defer must(queue.Enqueue(ctx, 1)).Cancel()
	if stalled := inspect.Of(queue).Positions[0].Stalled; stalled > time.Since(again)+time.Millisecond {
		t.Errorf("a new waiter has been stalled for %v", stalled)
	}
}

// endingWith lets a test choose when a deadline passes.
type endingWith struct {
	context.Context
	cause error
}

func (c endingWith) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return c.cause
}

func TestSemaphoreHasItsTokensFromItsZeroValue(t *testing.T) {
	var tokens sema.Semaphore
	check(tokens.PostN(4))
	type wrapper struct{ inspect.Source }
	for _, source := range []inspect.Source{&tokens, wrapper{&tokens}} {
		equal(t, inspect.Of(source), inspect.Primitive{Kind: "semaphore", Tokens: 4})
	}
}

func TestClosedSetGivesTheZeroPrimitive(t *testing.T) {
	s := open(peertest.Segment(t, room), slots)
	equal(t, inspect.Of(s.index), inspect.Primitive{Name: "index", Kind: "lock", Set: "slots"})
	s.set.Close()
	equal(t, []inspect.Primitive{inspect.Of(s.index), inspect.Of(s.set)}, []inspect.Primitive{{}, {}})
}
