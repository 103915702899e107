package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func retrying(t testing.TB, p *pipeline.Pipeline) *pipeline.Client {
	t.Helper()
	c, err := p.Connect(pipeline.ClientConfig{Retry: true})
	settest.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

var errQuit = errors.New("quit")

// quit returns once the leader has left, with whatever it had open.
func (l *leader) quit() {
	l.t.Helper()
	l.leave <- errQuit
	settest.Expect(l.t, l.result, errQuit)
}

func unknown(err, cause error) bool {
	return errors.Is(err, pipeline.ErrOutcomeUnknown) && errors.Is(err, cause) && !errors.Is(err, pipeline.ErrNeverRan)
}

func TestRetryKeepsARequestsIDAndItsPlaceInTheOrder(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, client view) {
		c, first := retrying(t, w.At(1)), lead(t, w.At(0))
		a := enter(t.Context(), t, w.At(1), client(c), "a")
		id := first.take("a").ID(0)
		b := enter(t.Context(), t, w.At(1), client(c), "b")
		first.quit()
		batch := lead(t, w.At(2)).take("a", "b")
		if batch.ID(0) != id || batch.ID(1) == id {
			t.Errorf("%v came back as %v, beside %v", id, batch.ID(0), batch.ID(1))
		}
		settest.Check(t, batch.Release(echo(batch)))
		settest.Expect(t, a)
		settest.Expect(t, b)
		if f := figures(w.At(0)); f.Retries != 1 || f.Terms != 2 {
			t.Errorf("%d retries under %d leaders", f.Retries, f.Terms)
		}
	})
}

// The answer may have been a refusal, which a leader does not remember.
func TestRequestThatWasAnsweredIsNeverRetried(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c, first := retrying(t, w.At(1)), lead(t, w.At(0))
		submit(t, c, 0, "held")
		submit(t, c, 1, "early")
		held := first.take("held", "early")
		held.Fail(1, errQuit)
		settest.Check(t, held.ReleaseAnswered())
		submit(t, c, 2, "overtakes")
		first.echo("overtakes")
		submit(t, c, 3, "last")
		first.take("last")
		first.quit()
		second := lead(t, w.At(2))
		second.echo("held", "last")
		for _, done := range reap(t, c, 4) {
			if (done.Err != nil) != (done.Tag == 1) {
				t.Errorf("request %d ended with %v", done.Tag, done.Err)
			}
		}
		// The receipts of those must not speak for the requests that next have their places.
		var again []string
		for i := range small.MaxInFlight {
			again = append(again, fmt.Sprint(i))
			submit(t, c, 0, again[i])
		}
		second.take(again...)
		second.quit()
		lead(t, w.At(0)).echo(again...)
	})
}

func TestRequestThatAwaitsItsRetryNeverSaysThatItNeverRan(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c, first := retrying(t, w.At(1)), lead(t, w.At(0))
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, closed := enter(ctx, t, w.At(1), c, "a"), enter(t.Context(), t, w.At(1), c, "b")
		first.take("a", "b")
		first.quit()
		cancel()
		if err := settest.Receive(t, cancelled); !unknown(err, context.Canceled) {
			t.Error(err)
		}
		c.Close()
		if err := settest.Receive(t, closed); !unknown(err, pipeline.ErrClosed) {
			t.Error(err)
		}
		submit(t, retrying(t, w.At(1)), 0, "c")
		lead(t, w.At(2)).echo("c")
	})
}

func TestRepliesThatALeaderGaveUpAreRetried(t *testing.T) {
	p := pipeline.New(small)
	c, first := retrying(t, p), lead(t, p)
	for i := range uint64(3) {
		submit(t, c, i, fmt.Sprint(i))
	}
	answer := func(batch pipeline.Batch) {
		for i := range batch.Len() {
			settest.Check(t, batch.Reply(i, bytes.Repeat(batch.Request(i), 200)))
		}
		settest.Check(t, batch.Release(nil))
	}
	answer(first.take("0", "1", "2"))
	first.quit() // after its grace, since nobody collects
	answer(lead(t, p).take("1", "2"))
	for i, done := range reap(t, c, 3) {
		if done.Err != nil || string(done.Reply) != strings.Repeat(fmt.Sprint(i), 200) {
			t.Errorf("completion %d is %+v", i, done)
		}
	}
}

func TestRequestThatKillsEveryLeaderIsGivenUpAfterTen(t *testing.T) {
	p := pipeline.New(small)
	c := retrying(t, p)
	for range 2 { // the count starts again for the next
		called := call(t.Context(), c, "poison", "")
		for range 10 {
			l := lead(t, p)
			l.take("poison")
			l.quit()
		}
		l := lead(t, p)
		submit(t, c, 0, "next")
		l.echo("next")
		if err := settest.Receive(t, called); !unknown(err, pipeline.ErrLeaderGone) {
			t.Error(err)
		}
		reap(t, c, 1)
		l.quit()
	}
}

func TestIDsNeverRepeatAndAnIndexOnlyMovesOn(t *testing.T) {
	cfg := pipeline.Config{MaxClients: 2, MaxInFlight: 3}
	seen := map[pipeline.ID]bool{}
	for range 2 { // as after a restart
		p, rows := pipeline.New(cfg), map[int]pipeline.ID{}
		l := lead(t, p)
		for range 3 { // the lanes change hands
			clients := []*pipeline.Client{connect(t, p, 0), connect(t, p, 0)}
			for _, c := range clients {
				for range cfg.MaxInFlight {
					submit(t, c, 0, "")
				}
			}
			batch, inBatch := l.take(make([]string, 6)...), map[int]bool{}
			for i := range batch.Len() {
				id := batch.ID(i)
				last := rows[id.Index()]
				if seen[id] || inBatch[id.Index()] || id.Index() >= 6 || bytes.Compare(id[:], last[:]) <= 0 || len(id.String()) != 48 {
					t.Fatalf("%v has the index %d, after %v", id, id.Index(), last)
				}
				seen[id], inBatch[id.Index()], rows[id.Index()] = true, true, id
			}
			settest.Check(t, batch.Release(nil))
			for _, c := range clients {
				c.Close()
			}
		}
	}
}

func TestGivingUpWakesACallerOnItsOwnSlot(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, client view) {
		called := call(t.Context(), client(retrying(t, w.At(1))), "poison", "")
		for range 10 {
			l := lead(t, w.At(0))
			l.take("poison")
			l.quit()
		}
		settest.AwaitAsleep(t, w.Set(1), 1)
		serve(t, w.At(0), echo)
		settest.Expect(t, called, pipeline.ErrLeaderGone)
	})
}

func TestAttemptsCountOnlyLeadersThatHadTheRequest(t *testing.T) {
	cfg := small
	cfg.MaxBatch = 1
	p := pipeline.New(cfg)
	a, b, l := retrying(t, p), retrying(t, p), lead(t, p)
	submit(t, a, 0, "innocent")
	l.take("innocent")
	submit(t, b, 0, "poison")
	l.take("poison")
	l.quit()
	for range 9 {
		l := lead(t, p)
		l.take("poison")
		l.quit()
	}
	serve(t, p, echo)
	if done := reap(t, a, 1); done[0].Err != nil {
		t.Error("a request that one leader had ended with", done[0].Err)
	}
}
