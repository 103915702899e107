package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func TestEachCallerGetsItsOwnReplyInEveryWayOfSleeping(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		serve(t, w.At(0), echo)
		client := connect(t, w.At(1), 0)
		const callers = 20 // more than there is room for
		var views []*pipeline.Client
		for range callers {
			views = append(views, view(client))
		}
		settest.Together(t, callers, func(party int) error {
			r, buf := rand.New(rand.NewPCG(uint64(party), 0)), []byte("kept:")
			for range 100 {
				request := bytes.Repeat([]byte{byte(party)}, r.IntN(1+r.IntN(small.MaxRequest+1)))
				reply, err := views[party].Call(t.Context(), request, buf)
				if want := "kept:" + string(request); err == nil && string(reply) != want {
					err = wrongReply{string(reply), want}
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestMessagesFromNothingToAMebibyte(t *testing.T) {
	cfg := pipeline.Config{MaxClients: 1, MaxRequest: 1 << 20, MaxReply: 1 << 20}
	set, err := settest.Open(peertest.Segment(t, sema.SetSize(settest.Slots)+pipeline.Size(settest.Slots, cfg)))
	settest.Check(t, err)
	for _, p := range []*pipeline.Pipeline{pipeline.New(cfg), open(t, set, cfg)} {
		serve(t, p, echo)
		client := connect(t, p, 0)
		sizes := []int{0, 1, 1 << 20, 4096, 1<<20 - 1, 1 << 19, 0, 1<<19 + 1}
		settest.Together(t, len(sizes), func(party int) error {
			request := make([]byte, sizes[party])
			_, _ = rand.NewChaCha8([32]byte{byte(party)}).Read(request)
			for range 5 {
				if reply, err := client.Call(t.Context(), request, nil); err != nil || !bytes.Equal(reply, request) {
					return fmt.Errorf("%d bytes came back as %d others: %w", len(request), len(reply), err)
				}
			}
			return nil
		})
	}
}

func TestRequestThatIsTooLargeChangesNothing(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, large := connect(t, w.At(1), 0), make([]byte, small.MaxRequest+1)
		before := *figures(w.At(0))
		buf, callErr := client.Call(t.Context(), large, []byte("buf"))
		for _, err := range []error{callErr, client.Submit(t.Context(), 0, large), client.TrySubmit(0, large)} {
			if !errors.Is(err, pipeline.ErrTooLarge) || errors.Is(err, pipeline.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "201 bytes, where the limit is 200") {
				t.Errorf("got %v", err)
			}
		}
		if after := *figures(w.At(0)); after != before || string(buf) != "buf" {
			t.Errorf("the figures are now %+v, and the buffer %q", after, buf)
		}
	})
}

func TestReplyThatIsTooLargeIsNeverAnEmptySuccess(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		for tag := range uint64(3) {
			submit(t, client, tag, "")
		}
		batch := lead(t, w.At(0)).take("", "", "")
		settest.Check(t, batch.Reply(0, []byte("before")))
		for i := range 3 {
			if err := batch.Reply(i, make([]byte, small.MaxReply+1)); !errors.Is(err, pipeline.ErrTooLarge) {
				t.Errorf("Reply returned %v", err)
			}
		}
		settest.Check(t, batch.Reply(1, []byte("after")))
		settest.Check(t, batch.Release(nil))
		got := reap(t, client, 3)
		if string(got[0].Reply) != "before" || string(got[1].Reply) != "after" || errors.Join(got[0].Err, got[1].Err) != nil ||
			!errors.Is(got[2].Err, pipeline.ErrTooLarge) || !errors.Is(got[2].Err, pipeline.ErrOutcomeUnknown) {
			t.Errorf("got %v", got)
		}
	})
}

func TestCallersBufferIsItsOwnHoweverTheCallReturns(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		ctx, cancel := context.WithCancel(t.Context())
		buf := []byte("first")
		result := settest.Go(func() error { _, err := client.Call(ctx, buf, buf[:0]); return err })
		batch := l.take("first")
		cancel()
		settest.Expect(t, result, pipeline.ErrOutcomeUnknown, context.Canceled)
		copy(buf, "later")
		submit(t, client, 1, "other")
		if got := string(batch.Request(0)); got != "first" {
			t.Errorf("the leader now reads %q", got)
		}
		settest.Check(t, batch.Release(echo(batch)))
		l.echo("other")
		if reap(t, client, 1); string(buf) != "later" {
			t.Errorf("the buffer is now %q", buf)
		}
	})
}

func TestCallerTellsTheLeadersErrorsApart(t *testing.T) {
	errMissing, errDiskFull, errCoded := errors.New("missing"), errors.New("disk full"), &shm.PeerError{Code: 7, Text: "coded"}
	cfg := small
	cfg.Errors = []error{errMissing, errDiskFull}
	all := []error{errMissing, errCoded, fs.ErrNotExist, errDiskFull, pipeline.ErrOutcomeUnknown}
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		for flushed, want := range map[error][]error{
			nil:                                  {errMissing, errCoded, fs.ErrNotExist, nil},
			fmt.Errorf("flush: %w", errDiskFull): {errDiskFull, errDiskFull, errDiskFull, errDiskFull},
		} {
			for tag := range uint64(4) {
				submit(t, client, tag, "")
			}
			batch := l.take("", "", "", "")
			batch.Fail(0, fmt.Errorf("get: %w", errMissing))
			batch.Fail(1, fmt.Errorf("put: %w", errCoded))
			batch.Fail(2, &fs.PathError{Op: "open", Path: "log", Err: syscall.ENOENT})
			settest.Check(t, batch.Reply(3, []byte("reply")))
			batch.Fail(3, nil)
			settest.Check(t, batch.Release(flushed))
			for i, c := range reap(t, client, 4) {
				for _, candidate := range all {
					if errors.Is(c.Err, candidate) != errors.Is(want[i], candidate) || (c.Reply == nil) != (want[i] != nil) {
						t.Errorf("request %d ended with %q and %v, want %v", i, c.Reply, c.Err, want[i])
					}
				}
			}
		}
	})
}

func TestRequestCancelledBeforeItIsTakenNeverRuns(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		client := connect(t, w.At(1), 0)
		ctx, cancel := context.WithCancel(t.Context())
		watcher := enter(ctx, t, w.At(1), view(client), "watcher")
		stays := enter(t.Context(), t, w.At(1), view(client), "stays")
		successor := enter(ctx, t, w.At(1), view(client), "successor")
		cancel()
		for _, result := range []<-chan error{watcher, successor, call(ctx, view(client), "late", "")} {
			if err := settest.Receive(t, result); !neverRan(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		}
		lead(t, w.At(0)).echo("stays")
		settest.Expect(t, stays)
	})
}

// A caller that keeps to one context stops selecting on it, and is interrupted instead.
func TestContextThatHasBeenUsedOftenStillEndsACall(t *testing.T) {
	cfg := small
	cfg.MaxInFlight = 64
	for _, behindAWatcher := range []bool{false, true} {
		settest.Each(t, opener(cfg), func(t *testing.T, w world) {
			client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
			if behindAWatcher {
				call(t.Context(), client, "watcher", "")
				l.take("watcher")
			}
			ctx, cancel := context.WithCancel(t.Context())
			result := settest.Go(func() (err error) {
				for err == nil {
					_, err = client.Call(ctx, nil, nil)
				}
				return err
			})
			for range 50 {
				l.echo("")
			}
			l.take("")
			settest.AwaitAsleep(t, w.Set(0), 1)
			cancel()
			settest.Expect(t, result, pipeline.ErrOutcomeUnknown, context.Canceled)
		})
	}
}

func TestBlockedRequestsKeepTheirOrderSoALargeOneIsNotStarved(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		p, large := w.At(1), strings.Repeat("L", 200)
		client, half := connect(t, p, 0), strings.Repeat("h", 128)
		ctx, cancel := context.WithCancel(t.Context())
		results := []<-chan error{enter(t.Context(), t, p, view(client), half), enter(t.Context(), t, p, view(client), large)}
		leaves := enter(ctx, t, p, view(client), "leaves")
		results = append(results, enter(t.Context(), t, p, view(client), "would fit"))
		if err := client.TrySubmit(0, nil); !errors.Is(err, pipeline.ErrFull) {
			t.Errorf("TrySubmit returned %v", err)
		}
		cancel()
		settest.Expect(t, leaves, context.Canceled)
		l := lead(t, w.At(0))
		l.echo(half)
		settest.Expect(t, results[0])
		// The first call can return while another goroutine is still admitting these, one at a time.
		until(t, "both to be admitted", func() bool { return figures(p).InFlight == 2 })
		l.echo(large, "would fit")
		settest.Expect(t, results[1])
		settest.Expect(t, results[2])
	})
}

func TestCancellingTheFirstBlockedRequestLetsTheNextIn(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		p, half := w.At(1), strings.Repeat("h", 128)
		client := connect(t, p, 0)
		submit(t, client, 0, half)
		ctx, cancel := context.WithCancel(t.Context())
		large := enter(ctx, t, p, client, strings.Repeat("L", 200))
		behind := enter(t.Context(), t, p, client, "behind")
		cancel()
		settest.Expect(t, large, context.Canceled)
		lead(t, w.At(0)).echo(half, "behind")
		settest.Expect(t, behind)
	})
}

func TestClientThatNeverCollectsHoldsUpNobody(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		long := strings.Repeat("r", small.MaxReply)
		idle, other, l := connect(t, w.At(1), 0), connect(t, w.At(2), 0), lead(t, w.At(0))
		answer := func(want ...string) {
			batch := l.take(want...)
			for i := range batch.Len() {
				settest.Check(t, batch.Reply(i, []byte(long)))
			}
			settest.Check(t, batch.Release(nil))
		}
		for tag := range uint64(5) { // one such reply fills the lane
			submit(t, idle, tag, "")
		}
		answer("", "", "", "", "")
		result := call(t.Context(), other, "other", long)
		answer("other")
		settest.Expect(t, result)

		// From here the leader is in no call, and nobody reaps.
		result = call(t.Context(), view(idle), "behind them", long)
		answer("behind them")
		settest.Expect(t, result)
		for i, c := range reap(t, idle, 5) {
			if c.Tag != uint64(i) || string(c.Reply) != long || c.Err != nil {
				t.Errorf("completion %d is %v", i, c)
			}
		}
	})
}

func TestClosingAClientEndsEveryWaitAndSaysWhatMayHaveRun(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		p, l := w.At(1), lead(t, w.At(0))
		client := connect(t, p, 0)
		submit(t, client, 1, "taken")
		taken := enter(t.Context(), t, p, view(client), "taken too")
		held := l.take("taken", "taken too")
		submit(t, client, 2, strings.Repeat("w", 100))
		waiting := enter(t.Context(), t, p, view(client), "waiting")
		blocked := enter(t.Context(), t, p, view(client), strings.Repeat("b", 200))
		settest.Check(t, errors.Join(client.Close(), client.Close()))

		settest.Expect(t, taken, pipeline.ErrOutcomeUnknown, pipeline.ErrClosed)
		got := reap(t, client, 2)
		_, reapErr := client.Reap(t.Context())
		if !errors.Is(got[0].Err, pipeline.ErrOutcomeUnknown) {
			t.Errorf("the request that was taken ended with %v", got[0].Err)
		}
		late := call(t.Context(), view(client), "late", "")
		for _, err := range []error{got[1].Err, reapErr, settest.Receive(t, waiting), settest.Receive(t, blocked), settest.Receive(t, late), client.TrySubmit(0, nil)} {
			if !errors.Is(err, pipeline.ErrClosed) || errors.Is(err, pipeline.ErrOutcomeUnknown) {
				t.Errorf("got %v, want only ErrClosed", err)
			}
		}
		settest.Check(t, held.Release(nil))
		submit(t, connect(t, p, 0), 3, "next")
		l.take("next")
	})
}

func TestNextOwnerOfALaneLeavesWhatTheLeaderHoldsAlone(t *testing.T) {
	cfg := small
	cfg.MaxClients = 1
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		first, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		if _, err := w.At(2).Connect(pipeline.ClientConfig{}); !errors.Is(err, pipeline.ErrTooManyClients) {
			t.Errorf("a second client got %v", err)
		}
		old, next := strings.Repeat("o", 200), strings.Repeat("n", 200)
		submit(t, first, 1, old)
		held := l.take(old)
		settest.Check(t, first.Close())
		result := enter(t.Context(), t, w.At(2), connect(t, w.At(2), 0), next)
		if got := string(held.Request(0)); got != old {
			t.Errorf("the leader now reads %q", got)
		}
		settest.Check(t, held.Release(echo(held)))
		l.echo(next)
		settest.Expect(t, result)
	})
}

func TestNumbersPassWhatALabelHolds(t *testing.T) {
	settest.Each(t, opener(oneLane), func(t *testing.T, w world) {
		for _, start := range []uint64{1<<30 - 3, 1<<32 - 3} {
			last := connect(t, w.At(1), 0)
			settest.Check(t, last.Close())
			for _, counter := range pipeline.Counters(last) {
				counter.Store(start)
			}
			client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
			all := strings.Split("abcdef", "")
			for tag, request := range all {
				submit(t, client, uint64(tag), request)
			}
			l.echo(all...)
			for _, c := range reap(t, client, len(all)) {
				if c.Err != nil || string(c.Reply) != all[c.Tag] {
					t.Errorf("from %d: got %v", start, c)
				}
			}
			l.leave <- client.Close()
			settest.Expect(t, l.result)
		}
	})
}
