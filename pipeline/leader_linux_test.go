package pipeline_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestOpenBatchesAreReleasedInAnyOrder(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		var results []<-chan error
		var batches []pipeline.Batch
		for _, request := range []string{"first", "second", "third"} {
			results = append(results, call(t.Context(), view(client), request, request))
			batches = append(batches, l.take(request))
		}
		for _, i := range []int{1, 2, 0} {
			settest.Check(t, batches[i].Release(echo(batches[i])))
			settest.Expect(t, results[i])
		}
		if f := figures(w.At(0)); f.InFlight != 0 || f.RequestBytes != 0 {
			t.Errorf("the figures are %+v", f)
		}
	})
}

func TestRoomComesBackFromTheOldestOfManyOpenBatches(t *testing.T) {
	const n = 500
	p := pipeline.New(pipeline.Config{MaxInFlight: n})
	client, l := connect(t, p, 0), lead(t, p)
	batches, released := make([]pipeline.Batch, n), make([]bool, n+1)
	for i := range batches {
		submit(t, client, uint64(i), "")
		batches[i] = l.take("")
	}
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(n) {
		settest.Check(t, batches[i].Release(nil))
		released[i] = true
		got, oldest := reap(t, client, 1)[0], slices.Index(released, false)
		if inFlight := int(figures(p).InFlight); got.Err != nil || got.Tag != uint64(i) || inFlight != n-oldest {
			t.Fatalf("releasing %d completed %v, and left %d in flight from %d", i, got, inFlight, oldest)
		}
	}
}

func TestNoClientIsAlwaysTakenFirst(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		clients := []*pipeline.Client{connect(t, w.At(0), 0), connect(t, w.At(1), 0), connect(t, w.At(2), 0)}
		l, first := lead(t, w.At(0)), map[string]bool{}
		for range clients {
			for i, client := range clients {
				submit(t, client, 0, "abc"[i:i+1])
			}
			batch, err := l.Take(t.Context())
			settest.Check(t, err)
			if first[string(batch.Request(0))] = true; batch.Len() != len(clients) {
				t.Errorf("the batch is %q", requests(batch))
			}
		}
		if len(first) != len(clients) {
			t.Errorf("only %v came first", first)
		}
	})
}

func TestStandbyTakesOverWhatTheLeaderHadNotTaken(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		standby := standBy(t, w.At(2))
		settest.AwaitAsleep(t, w.Set(0), 1)
		taken := call(t.Context(), view(client), "taken", "")
		held := l.take("taken")
		waiting := enter(t.Context(), t, w.At(1), view(client), "waiting")
		select {
		case <-standby:
			t.Fatal("there are two leaders")
		default:
		}
		errDisk := errors.New("the disk failed")
		l.leave <- errDisk
		settest.Expect(t, l.result, errDisk)
		settest.Expect(t, taken, pipeline.ErrOutcomeUnknown, pipeline.ErrLeaderGone)

		_, takeErr := l.Take(t.Context())
		if releaseErr := held.Release(nil); !errors.Is(takeErr, pipeline.ErrClosed) || !errors.Is(releaseErr, pipeline.ErrClosed) {
			t.Errorf("the old leader's Take returned %v, and its Release %v", takeErr, releaseErr)
		}
		settest.Receive(t, standby).echo("waiting")
		settest.Expect(t, waiting)
	})
}

func TestLeaderThatPanicsFailsItsBatchAndMakesWay(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		result := call(t.Context(), client, "poison", "")
		if got := panicOf(func() { _ = w.At(0).Serve(t.Context(), func(pipeline.Batch) error { panic("boom") }) }); got != "boom" {
			t.Errorf("the panic was %v", got)
		}
		settest.Expect(t, result, pipeline.ErrOutcomeUnknown, pipeline.ErrLeaderGone)
		serve(t, w.At(2), echo)
		settest.Expect(t, call(t.Context(), client, "next", "next"))
	})
}

func panicOf(f func()) (message string) {
	defer func() { message, _ = recover().(string) }()
	f()
	return ""
}

func TestLeaderThatLeavesInGoodOrderDeliversOverdueReplies(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		long := strings.Repeat("r", small.MaxReply)
		for tag := range uint64(4) {
			submit(t, client, tag, "")
		}
		batch := l.take("", "", "", "")
		for i := range batch.Len() {
			settest.Check(t, batch.Reply(i, []byte(long)))
		}
		settest.Check(t, batch.Release(nil))
		l.leave <- nil
		for _, c := range reap(t, client, 4) {
			if c.Err != nil || string(c.Reply) != long {
				t.Errorf("got %v", c)
			}
		}
		settest.Expect(t, l.result)
	})
}

func TestReleasedBatchCannotTouchTheNext(t *testing.T) {
	p := pipeline.New(small)
	client, l := connect(t, p, 0), lead(t, p)
	submit(t, client, 1, "old")
	old := l.take("old")
	settest.Check(t, old.Release(nil))
	submit(t, client, 2, "new")
	next := l.take("new")
	for _, stale := range []pipeline.Batch{old, {}} {
		if err := stale.Release(errors.New("late")); !errors.Is(err, sema.ErrFinished) {
			t.Errorf("Release returned %v", err)
		}
		for _, use := range []func(){func() { stale.Len() }, func() { stale.Request(0) }, func() { _ = stale.Reply(0, nil) }, func() { stale.Fail(0, context.Canceled) }} {
			if got := panicOf(use); !strings.Contains(got, "released") {
				t.Errorf("the panic was %q", got)
			}
		}
	}
	settest.Check(t, next.Release(echo(next)))
	if got := reap(t, client, 2)[1]; got.Err != nil || string(got.Reply) != "new" {
		t.Errorf("got %v", got)
	}
}

func TestLeadEndsATakeThatItsFunctionLeftBehind(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		l := lead(t, w.At(0))
		take := func() error { _, err := l.Take(t.Context()); return err }
		first := settest.Go(take)
		settest.AwaitAsleep(t, w.Set(0), 1)
		settest.Expect(t, settest.Go(take), sema.ErrBusy)
		l.leave <- nil
		settest.Expect(t, first, pipeline.ErrClosed)
		settest.Expect(t, l.result)
	})
}

func TestClosingTheSetWaitsForTheLeaderWhoseRepliesStillArrive(t *testing.T) {
	seg, set := settest.Segment(t)
	client, l := connect(t, open(t, settest.Attach(t, seg), small), 0), lead(t, open(t, set, small))
	result := call(t.Context(), client, "last", "last")
	batch := l.take("last")
	closed := settest.Go(set.Close)
	if _, err := l.Take(t.Context()); !errors.Is(err, pipeline.ErrClosed) {
		t.Errorf("Take returned %v", err)
	}
	settest.Check(t, batch.Release(echo(batch)))
	settest.Expect(t, result)
	select {
	case err := <-closed:
		t.Fatal("while the leader's function ran, Close returned", err)
	case l.leave <- nil:
	}
	settest.Expect(t, closed)
}

func TestClosingTheSetClosesItsClients(t *testing.T) {
	cfg := small
	cfg.MaxClients = 1
	seg, set := settest.Segment(t)
	p, other := open(t, set, cfg), open(t, settest.Attach(t, seg), cfg)
	client := connect(t, p, 0)
	submit(t, client, 1, "nobody waits for this")
	settest.Check(t, set.Close())
	if got := reap(t, client, 1)[0]; !neverRan(got.Err, pipeline.ErrClosed) {
		t.Errorf("got %v", got)
	}
	if _, err := p.Connect(pipeline.ClientConfig{}); !errors.Is(err, pipeline.ErrClosed) {
		t.Errorf("Connect returned %v", err)
	}
	submit(t, connect(t, other, 0), 2, "next")
	lead(t, other).take("next")
}
