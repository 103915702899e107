package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestReadDoesNotWaitForItsBatchAndOutlivesItsFailure(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, client view) {
		c, l := connect(t, w.At(1), 0), lead(t, w.At(0))
		write, read := enter(t.Context(), t, w.At(1), client(c), "write"), enter(t.Context(), t, w.At(1), client(c), "read")
		batch := l.take("write", "read")
		settest.Check(t, errors.Join(batch.Reply(1, []byte("read")), batch.ReleaseAnswered()))
		settest.Expect(t, read)
		stillWaits(t, write)
		if err := batch.Reply(1, nil); !errors.Is(err, sema.ErrFinished) || string(batch.Request(1)) != "read" {
			t.Errorf("a second reply to %q: %v", batch.Request(1), err)
		}
		settest.Check(t, batch.Release(context.DeadlineExceeded))
		settest.Expect(t, write, context.DeadlineExceeded)
		if err := batch.ReleaseAnswered(); !errors.Is(err, sema.ErrFinished) || figures(w.At(0)).EarlyAnswers != 1 {
			t.Error(err, figures(w.At(0)).EarlyAnswers)
		}
	})
}

// Long replies fall overdue, and short ones in order are placed.
func TestEachRequestCompletesOnceWithTheAnswerThatWasReleased(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		c := connect(t, w.At(1), 0)
		rapid.Check(t, func(r *rapid.T) {
			n := rapid.IntRange(1, small.MaxInFlight).Draw(r, "requests")
			want, final := make([]string, n), make([]bool, n)
			answered := make([]bool, n)
			for i := range n {
				settest.Check(t, c.Submit(t.Context(), uint64(i), nil))
			}
			steps := rapid.SliceOfN(rapid.IntRange(0, 4*n), 0, 24).Draw(r, "steps")
			inOrder, fails := rapid.IntRange(0, n).Draw(r, "in order"), rapid.Bool().Draw(r, "fails")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			released := make(chan struct{})
			served := settest.Go(func() error {
				return w.At(0).Serve(ctx, func(batch pipeline.Batch) (err error) {
					defer close(released)
					answer := func(i int, with string) {
						if with == "failed" {
							batch.Fail(i, context.Canceled)
						} else if err := batch.Reply(i, []byte(with)); (err != nil) != final[i] {
							t.Errorf("Reply to %d: %v", i, err)
						}
						if !final[i] {
							want[i], answered[i] = with, true
						}
					}
					for i := range inOrder {
						answer(i, fmt.Sprint("first ", i))
					}
					for at, step := range steps {
						if step < 3*n {
							answer(step%n, []string{fmt.Sprint(at), strings.Repeat(fmt.Sprint(at%10), 200), "failed"}[step/n])
						} else if copy(final, answered); batch.ReleaseAnswered() != nil {
							t.Error("ReleaseAnswered failed")
						}
					}
					for i := 0; fails && i < n; i++ {
						if err = context.Canceled; !final[i] {
							want[i] = "failed"
						}
					}
					return err
				})
			})
			settest.Receive(t, released)
			for _, done := range reap(t, c, n) {
				got := string(done.Reply)
				if errors.Is(done.Err, context.Canceled) {
					got = "failed"
				} else {
					settest.Check(t, done.Err)
				}
				if got != want[done.Tag] {
					t.Errorf("request %d got %q, want %q", done.Tag, got, want[done.Tag])
				}
				want[done.Tag] = "no more"
			}
			cancel()
			settest.Expect(t, served, context.Canceled)
		})
	})
}
