package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

// long fits in a small pipeline's buffer only once.
var long = strings.Repeat("r", small.MaxReply)

func answerAtLength(batch pipeline.Batch) error {
	for i := range batch.Len() {
		if err := batch.Reply(i, []byte(long)); err != nil {
			return err
		}
	}
	return nil
}

func wantLong(t *testing.T, completions []pipeline.Completion) {
	t.Helper()
	for _, c := range completions {
		if c.Err != nil || string(c.Reply) != long {
			t.Errorf("request %d ended with %d bytes and %v", c.Tag, len(c.Reply), c.Err)
		}
	}
}

func TestCancellingServeInABatchLosesNoReplyThatIsBeingCollected(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		client := connect(t, w.At(1), 0)
		var calls []<-chan error
		for range small.MaxInFlight {
			calls = append(calls, call(t.Context(), view(client), "r", long))
		}
		until(t, "the calls to be entered", func() bool { return figures(w.At(0)).InFlight == uint64(len(calls)) })
		ctx, cancel := context.WithCancel(t.Context())
		settest.Expect(t, settest.Go(func() error {
			return w.At(0).Serve(ctx, func(batch pipeline.Batch) error { cancel(); return answerAtLength(batch) })
		}), context.Canceled)
		for _, called := range calls {
			settest.Expect(t, called)
		}
	})
}

func TestClosingTheSegmentInABatchLosesNoReplyThatIsBeingCollected(t *testing.T) {
	seg, set := settest.Segment(t)
	p, client := open(t, set, small), connect(t, open(t, settest.Attach(t, seg), small), 0)
	for tag := range uint64(5) {
		submit(t, client, tag, "r")
	}
	closed := make(chan error, 1)
	served := settest.Go(func() error {
		return p.Serve(t.Context(), func(batch pipeline.Batch) error {
			go func() { closed <- seg.Close() }()
			until(t, "the set to close", func() bool { return figures(p) == nil })
			return answerAtLength(batch)
		})
	})
	until(t, "the leader to resign", func() bool { return pipeline.Counters(client)["answered"].Load() != 0 && !client.HasLeader() })
	wantLong(t, reap(t, client, 5))
	settest.Expect(t, served, pipeline.ErrClosed)
	settest.Expect(t, closed)
}

func TestStandbyDoesNotWaitForAClientThatIsNotCollecting(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		slow, other, first := connect(t, w.At(1), 0), connect(t, w.At(2), 0), lead(t, w.At(0))
		for tag := range uint64(3) {
			submit(t, slow, tag, "r")
		}
		batch, standby := first.take("r", "r", "r"), standBy(t, w.At(2))
		settest.Check(t, batch.Release(answerAtLength(batch)))
		first.leave <- nil
		second := settest.Receive(t, standby)
		submit(t, slow, 3, "later")
		called := call(t.Context(), other, "other", "other")
		second.echo("other")
		settest.Expect(t, called)

		wantLong(t, reap(t, slow, 3))
		settest.Expect(t, first.result)
		second.echo("later")
		if got := reap(t, slow, 1)[0]; string(got.Reply) != "later" {
			t.Errorf("got %v", got)
		}
	})
}

func TestFormerLeaderWaitsASecondAfterTheLastRoomWasMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		client := connect(t, p, 0)
		for tag := range uint64(5) {
			submit(t, client, tag, "r")
		}
		ctx, cancel := context.WithCancel(t.Context())
		served := settest.Go(func() error {
			return p.Serve(ctx, func(batch pipeline.Batch) error { cancel(); return answerAtLength(batch) })
		})
		for range 2 {
			time.Sleep(time.Second - 1)
			wantLong(t, reap(t, client, 1))
		}
		last := time.Now()
		if err := <-served; !errors.Is(err, context.Canceled) || time.Since(last) != time.Second {
			t.Errorf("Serve returned %v after %v", err, time.Since(last))
		}
		rest := reap(t, client, 3)
		if wantLong(t, rest[:1]); !errors.Is(rest[1].Err, pipeline.ErrLeaderGone) || !errors.Is(rest[2].Err, pipeline.ErrOutcomeUnknown) {
			t.Errorf("the rest ended with %v and %v", rest[1].Err, rest[2].Err)
		}
	})
}

func TestRoomThatFitsNoReplyYetRenewsTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const short, all = 3000, 3020 // it takes three calls of Reap to get through the short ones
		p := pipeline.New(pipeline.Config{})
		client := connect(t, p, 0)
		for tag := range uint64(all) {
			submit(t, client, tag, "r")
		}
		ctx, cancel := context.WithCancel(t.Context())
		served := settest.Go(func() error {
			return p.Serve(ctx, func(batch pipeline.Batch) (err error) {
				cancel()
				for i := range batch.Len() {
					size := 2
					if i >= short {
						size = 64 << 10
					}
					err = errors.Join(err, batch.Reply(i, make([]byte, size)))
				}
				return err
			})
		})
		for n := 0; n < all; {
			time.Sleep(400 * time.Millisecond)
			completions, err := client.Reap(t.Context())
			settest.Check(t, err)
			for _, c := range completions {
				settest.Check(t, c.Err)
			}
			n += len(completions)
		}
		settest.Expect(t, served, context.Canceled)
	})
}

func TestClientThatIsNotCollectingPinsOnlyItsOwnReplies(t *testing.T) {
	const rounds, busyEach, size = 300, 64, 1 << 10
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	p := pipeline.New(pipeline.Config{MaxRequest: size, MaxReply: size, Buffer: busyEach * size})
	slow, busy, l := connect(t, p, 0), connect(t, p, 0), lead(t, p)
	before := heap()
	for round := range uint64(rounds) {
		submit(t, slow, round, fmt.Sprint(round))
		for range busyEach {
			submit(t, busy, 0, "busy")
		}
		batch, err := l.Take(t.Context())
		settest.Check(t, err)
		for i := range batch.Len() {
			settest.Check(t, batch.Reply(i, fmt.Appendf(nil, "%*s", size, batch.Request(i))))
		}
		settest.Check(t, batch.Release(nil))
		reap(t, busy, busyEach)
	}
	if grown := heap() - before; grown > rounds*(size+400)+1<<20 {
		t.Errorf("%d replies of %d bytes take %d", rounds, size, grown)
	}
	for _, c := range reap(t, slow, rounds) {
		if want := fmt.Sprintf("%*d", size, c.Tag); string(c.Reply) != want {
			t.Fatalf("request %d has another's reply", c.Tag)
		}
	}
}

func TestErrorsThatWaitForRoomStayTheirRequests(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		for tag := range uint64(5) {
			submit(t, client, tag, "r")
		}
		batch := l.take("r", "r", "r", "r", "r")
		settest.Check(t, answerAtLength(batch))
		batch.Fail(2, errors.New("2"))
		batch.Fail(4, errors.New("4"))
		settest.Check(t, batch.Release(nil))
		if got := reap(t, client, 5); fmt.Sprint(got[2].Err, got[4].Err) != "2 4" || string(got[3].Reply) != long {
			t.Errorf("got %v", got)
		}
	})
}
