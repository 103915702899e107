package group_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

// A crowd is a script in a segment. One attachment leads, and another's callers all gather.
type crowd struct {
	*script
	set           *sema.Set
	leader, local *group.Group[int]
	waiting       int
}

func newCrowd(t *testing.T, cfg group.Config[int]) *crowd {
	c := &crowd{script: newScript(t)}
	seg, set := settest.Segment(t)
	c.set = settest.Attach(t, seg)
	var err [2]error
	c.leader, err[0] = group.Open(set, "group", group.Config[int]{Run: c.run})
	cfg.Run = c.run
	c.local, err[1] = group.Open(c.set, "group", cfg)
	settest.Check(t, errors.Join(err[:]...))
	primitive.GatherFrom(c.local, 0)
	return c
}

// hold starts a batch of item 0 alone, behind which others can queue.
func (c *crowd) hold() <-chan error {
	result := submit(c.t.Context(), c.leader, 0)
	c.expect(0)
	return result
}

// start returns once call waits.
func (c *crowd) start(call func() error) <-chan error {
	result := settest.Go(call)
	c.waiting++
	settest.AwaitAsleep(c.t, c.set, c.waiting)
	return result
}

func (c *crowd) gather(ctx context.Context, items ...int) (results []<-chan error) {
	for _, item := range items {
		results = append(results, c.start(func() error { return c.local.Submit(ctx, item) }))
	}
	return results
}

func upTo(n int) (items []int) {
	for item := range n {
		items = append(items, item+1)
	}
	return items
}

func TestCrowdTakesOneSlotAndKeepsItsOrderAndResults(t *testing.T) {
	c, items := newCrowd(t, group.Config[int]{}), upTo(100)
	held := c.hold()
	var results []<-chan error
	for _, item := range items {
		results = append(results, c.start(func() error {
			if item%3 == 0 {
				return c.local.Submit(t.Context(), item)
			}
			got, err := c.local.Call(t.Context(), item)
			if got != -item {
				t.Errorf("item %d came back as %d", item, got)
			}
			return err
		}))
	}
	if figures := observe.Read(c.set); figures.Taken != 2 {
		t.Errorf("the leader and the crowd have %d slots", figures.Taken)
	}
	settest.AwaitWaiters(t, c.leader, len(items))
	c.succeed()
	settest.Expect(t, held)
	c.expect(items...)
	c.endings <- func() error {
		for i, item := range c.running {
			c.running[i] = -item
		}
		return context.DeadlineExceeded
	}
	expectAll(t, results, context.DeadlineExceeded)
}

func TestCallersBeyondTheChunksQueueAloneAndInOrder(t *testing.T) {
	c, items := newCrowd(t, group.Config[int]{}), upTo(settest.Slots+50)
	held, results := c.hold(), c.gather(t.Context(), items...)
	if taken := observe.Read(c.set).Taken; taken <= 2 {
		t.Fatalf("with %d slots taken, nobody has queued alone", taken)
	}
	c.succeed()
	c.expect(items...)
	c.succeed()
	expectAll(t, append(results, held))
}

func TestGatheredCallerLeavesWithoutItsNeighbours(t *testing.T) {
	c := newCrowd(t, group.Config[int]{})
	early, cancelEarly := context.WithCancel(t.Context())
	late, cancelLate := context.WithCancel(t.Context())
	held := c.hold()
	withdrawn, taken := c.gather(early, 1, 2), c.gather(late, 3) // the first is the watcher
	staying := c.gather(t.Context(), 4)
	cancelEarly()
	expectAll(t, withdrawn, group.ErrNeverRan, context.Canceled)
	c.waiting -= 2
	staying = append(staying, c.gather(t.Context(), 5)...)

	c.succeed()
	settest.Expect(t, held)
	c.expect(3, 4, 5)
	cancelLate()
	c.succeed()
	if err := settest.Receive(t, taken[0]); errors.Is(err, group.ErrNeverRan) || err != nil && !errors.Is(err, group.ErrOutcomeUnknown) {
		t.Errorf("a taken item's call returned %v", err)
	}
	expectAll(t, staying)
}

func TestWatcherThatFailsAsLeaderFailsAlone(t *testing.T) {
	errRefused := errors.New("refused")
	for name, fail := range map[string]func() error{
		"error":  func() error { return errRefused },
		"nil":    func() error { return (*fs.PathError)(nil) }, // whose methods panic
		"panic":  func() error { panic(errRefused) },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			first := true
			c := newCrowd(t, group.Config[int]{Enter: func(context.Context, *sema.Slot) error {
				if first {
					first = false
					return fail()
				}
				return nil
			}})
			held, ended := c.hold(), make(chan error, 1)
			c.start(func() (err error) {
				defer func() { _ = recover(); ended <- err }()
				return c.local.Submit(t.Context(), 1)
			})
			rest := c.gather(t.Context(), 2, 3)
			c.succeed()
			if err := settest.Receive(t, ended); name == "error" && (!errors.Is(err, errRefused) || !errors.Is(err, group.ErrNeverRan)) {
				t.Errorf("got %v", err)
			}
			c.expect(2, 3)
			c.succeed()
			expectAll(t, append(rest, held))
		})
	}
}

func TestGoexitInAWatchersBatchFailsTheCrowd(t *testing.T) {
	c := newCrowd(t, group.Config[int]{})
	held, results := c.hold(), c.gather(t.Context(), 1, 2, 3)
	c.succeed()
	settest.Expect(t, held)
	c.expect(1, 2, 3)
	c.endings <- func() error { runtime.Goexit(); return nil }
	expectAll(t, results[1:], group.ErrPanicked)
	again := submit(t.Context(), c.local, 4)
	c.expect(4)
	c.succeed()
	settest.Expect(t, again)
}

func TestCloseWithdrawsACrowdAndFreesItsChunks(t *testing.T) {
	c := newCrowd(t, group.Config[int]{})
	held, results := c.hold(), c.gather(t.Context(), upTo(70)...)
	settest.Check(t, c.set.Close())
	expectAll(t, results, group.ErrNeverRan, group.ErrClosed)
	c.succeed()
	settest.Expect(t, held)
	c.hold()
	c.succeed()
}

func TestCloseEndsACrowdsWaitsWhileItsWatcherLeads(t *testing.T) {
	c := newCrowd(t, group.Config[int]{})
	held, results := c.hold(), c.gather(t.Context(), 1, 2, 3)
	c.succeed()
	settest.Expect(t, held)
	c.expect(1, 2, 3)
	closed := settest.Go(c.set.Close)
	expectAll(t, results[1:], group.ErrOutcomeUnknown, group.ErrClosed)
	c.succeed()
	settest.Expect(t, results[0])
	settest.Expect(t, closed)
}

func TestGatheringAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	_, set := settest.Segment(t)
	g, err := group.Open(set, "group", group.Config[int]{Run: func(items []int) error { items[0]++; return nil }})
	settest.Check(t, err)
	primitive.GatherFrom(g, 0)
	if n := testing.AllocsPerRun(400, func() {
		if got, err := g.Call(t.Context(), 1); got != 2 || err != nil {
			t.Fatal(got, err)
		}
	}); n != 0 {
		t.Errorf("%v allocations per call", n)
	}
}
