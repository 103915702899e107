package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// tagged numbers them from 0.
func tagged(requests ...string) (all []pipeline.Request) {
	for tag, request := range requests {
		all = append(all, pipeline.Request{Tag: uint64(tag), Data: []byte(request)})
	}
	return all
}

// reapEitherWay is reap, through ReapFunc if it is to borrow.
func reapEitherWay(t testing.TB, c *pipeline.Client, n int, borrow bool) (all []pipeline.Completion) {
	t.Helper()
	if !borrow {
		return reap(t, c, n)
	}
	ctx, cancel := context.WithTimeout(t.Context(), peertest.Patience)
	defer cancel()
	for len(all) < n {
		settest.Check(t, c.ReapFunc(ctx, func(completions []pipeline.Completion) {
			for _, c := range completions {
				all = append(all, pipeline.Completion{Tag: c.Tag, Reply: slices.Clone(c.Reply), Err: c.Err})
			}
		}))
	}
	return all
}

func TestSubmitAllWaitsForRoomAndKeepsItsOrder(t *testing.T) {
	var requests []string
	for i := range 1000 {
		requests = append(requests, strings.Repeat(string(rune('a'+i%26)), i*i%small.MaxRequest/(1+i%9)))
	}
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		serve(t, w.At(0), echo)
		client := connect(t, w.At(1), 0)
		for _, borrow := range []bool{false, true} {
			submitted := settest.Go(func() error {
				if n, err := client.SubmitAll(t.Context(), tagged(requests...)); n != len(requests) || err != nil {
					return errors.Join(fmt.Errorf("it submitted %d", n), err)
				}
				return nil
			})
			for i, got := range reapEitherWay(t, client, len(requests), borrow) {
				if int(got.Tag) != i || string(got.Reply) != requests[i] || got.Err != nil {
					t.Fatalf("completion %d is %v", i, got)
				}
			}
			settest.Expect(t, submitted)
		}
	})
}

func TestSubmitAllSaysHowManyWentInAndWhyNoMore(t *testing.T) {
	many, long := make([]string, small.MaxInFlight+1), strings.Repeat("x", small.MaxRequest)
	waiting := func(ctx context.Context) func(*pipeline.Client, []pipeline.Request) (int, error) {
		return func(c *pipeline.Client, all []pipeline.Request) (int, error) { return c.SubmitAll(ctx, all) }
	}
	for name, c := range map[string]struct {
		submit   func(*pipeline.Client, []pipeline.Request) (int, error)
		requests []string
		want     int
		cause    error
	}{
		"too large":      {waiting(t.Context()), []string{"a", "b", long + "x", "c"}, 2, pipeline.ErrTooLarge},
		"cancelled":      {waiting(ended()), []string{"a"}, 0, context.Canceled},
		"too many":       {(*pipeline.Client).TrySubmitAll, many, small.MaxInFlight, pipeline.ErrFull},
		"too many bytes": {(*pipeline.Client).TrySubmitAll, []string{"a", long, long, "b"}, 2, pipeline.ErrFull},
		"closed": {func(c *pipeline.Client, all []pipeline.Request) (int, error) {
			c.Close()
			return c.TrySubmitAll(all)
		}, []string{"a"}, 0, pipeline.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			p := pipeline.New(small)
			if n, err := c.submit(connect(t, p, 0), tagged(c.requests...)); n != c.want || !neverRan(err, c.cause) {
				t.Fatalf("it returned %d and %v", n, err)
			}
			if got := figures(p).InFlight; int(got) != c.want {
				t.Fatalf("%d are in flight", got)
			}
			if c.want != 0 {
				lead(t, p).echo(c.requests[:c.want]...)
			}
		})
	}
}

func TestSubmitAllDoesNotPassACallerThatWaitsForRoom(t *testing.T) {
	p, long := pipeline.New(small), strings.Repeat("x", small.MaxRequest)
	client := connect(t, p, 0)
	submit(t, client, 0, long)
	blocked := enter(t.Context(), t, p, client, long)
	if n, err := client.TrySubmitAll(tagged("a")); n != 0 || !errors.Is(err, pipeline.ErrFull) {
		t.Errorf("it returned %d and %v", n, err)
	}
	serve(t, p, echo)
	settest.Expect(t, blocked)
}

func TestRequestsOfSubmitAllTimeOutAndNeverRun(t *testing.T) {
	p := pipeline.New(small)
	client := connect(t, p, time.Millisecond)
	_, err := client.SubmitAll(t.Context(), tagged("a", "b"))
	settest.Check(t, err)
	for _, got := range reapEitherWay(t, client, 2, true) {
		if !neverRan(got.Err, pipeline.ErrTimeout) {
			t.Errorf("reaped %v", got)
		}
	}
	submit(t, connect(t, p, 0), 0, "c")
	lead(t, p).echo("c")
}

// borrowing runs use while a reply is lent, and checks that it stays whole.
func borrowing(t *testing.T, l *leader, client *pipeline.Client, use func()) {
	t.Helper()
	const lent = "a reply that leaves room for the longest"
	submit(t, client, 1, lent)
	l.echo(lent)
	settest.Check(t, client.ReapFunc(t.Context(), func(completions []pipeline.Completion) {
		if use(); string(completions[0].Reply) != lent {
			t.Errorf("the reply became %s", completions[0].Reply)
		}
	}))
}

func TestReplyThatIsInUseIsNotOverwrittenAndHoldsUpNoOther(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		serve(t, w.At(0), echo)
		client := connect(t, w.At(1), 0)
		for length := range small.MaxReply + 1 {
			inUse := strings.Repeat("a", length)
			settest.Check(t, client.Submit(t.Context(), 1, []byte(inUse)))
			settest.Check(t, client.ReapFunc(t.Context(), func(completions []pipeline.Completion) {
				for _, other := range []string{"b", strings.Repeat("c", small.MaxReply), "d"} {
					settest.Expect(t, call(t.Context(), client, other, other))
				}
				if _, err := client.Reap(t.Context()); !errors.Is(err, sema.ErrBusy) {
					t.Errorf("Reap returned %v", err)
				}
				if string(completions[0].Reply) != inUse {
					t.Fatalf("the reply of %d bytes became %s", length, completions[0].Reply)
				}
			}))
		}
	})
}

func TestSubmittingForEachCompletionInReapFuncNeverHangs(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		_, err := client.SubmitAll(t.Context(), tagged(make([]string, small.MaxInFlight)...))
		settest.Check(t, err)
		serve(t, w.At(0), answerAtLength)
		settest.Expect(t, settest.Go(func() (err error) {
			for left := 100; left > 0 && err == nil; {
				err = client.ReapFunc(t.Context(), func(completions []pipeline.Completion) {
					for _, c := range completions {
						left--
						if err := errors.Join(c.Err, client.Submit(t.Context(), c.Tag, nil)); err != nil {
							t.Error(err)
						}
					}
				})
			}
			return errors.Join(err, client.Close())
		}))
	})
}

func TestClientThatIsClosedUnderALoanKeepsItsPlaceUntilThatEnds(t *testing.T) {
	cfg := small
	cfg.MaxClients = 1
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		l, client := lead(t, w.At(0)), connect(t, w.At(1), 0)
		borrowing(t, l, client, func() {
			settest.Check(t, client.Close())
			if _, err := w.At(2).Connect(pipeline.ClientConfig{}); !errors.Is(err, pipeline.ErrTooManyClients) {
				t.Errorf("Connect returned %v", err)
			}
		})
		borrowing(t, l, connect(t, w.At(2), 0), func() {})
	})
}

func TestClosingASegmentWaitsForALoan(t *testing.T) {
	seg, set := settest.Segment(t)
	l, client := lead(t, open(t, settest.Attach(t, seg), small)), connect(t, open(t, set, small), 0)
	var closed <-chan error
	borrowing(t, l, client, func() {
		called := call(t.Context(), client, "b", "")
		l.take("b")
		closed = settest.Go(seg.Close)
		settest.Expect(t, called, pipeline.ErrClosed)
		select {
		case <-closed:
			t.Fatal("Close did not wait")
		case <-time.After(20 * time.Millisecond):
		}
	})
	settest.Expect(t, closed)
}

func TestPanicInReapFuncEndsTheLoan(t *testing.T) {
	p := pipeline.New(small)
	l, client := lead(t, p), connect(t, p, 0)
	func() {
		defer func() { _ = recover() }()
		borrowing(t, l, client, func() { panic("in use") })
	}()
	if lent := pipeline.Counters(client)["lent"].Load(); lent != 0 {
		t.Errorf("the lane still lends %#x", lent)
	}
	borrowing(t, l, client, func() {})
}

func TestReplyFromReapOutlastsItsClientAndSegment(t *testing.T) {
	seg, set := settest.Segment(t)
	l, client := lead(t, open(t, settest.Attach(t, seg), small)), connect(t, open(t, set, small), 0)
	if err := client.ReapFunc(ended(), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("ReapFunc returned %v", err)
	}
	submit(t, client, 1, "kept")
	l.echo("kept")
	completions, err := client.Reap(t.Context())
	settest.Check(t, err)
	settest.Expect(t, settest.Go(seg.Close))
	if !bytes.Equal(completions[0].Reply, []byte("kept")) {
		t.Errorf("the reply became %q", completions[0].Reply)
	}
}
