package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

var errOne, errAll = errors.New("one has failed"), errors.New("all have failed")

// A move is one call of Reply or, for a length below zero, of Fail.
type move struct{ request, length int }

// drawMoves gives most requests one answer in turn, among others in any order.
func drawMoves(t *rapid.T, requests, longest int) (moves []move) {
	length := rapid.OneOf(rapid.IntRange(0, 20), rapid.IntRange(0, 20), rapid.IntRange(-1, longest+1))
	for i := range requests {
		for rapid.IntRange(0, 7).Draw(t, "another") == 7 {
			moves = append(moves, move{rapid.IntRange(0, requests-1).Draw(t, "request"), length.Draw(t, "length")})
		}
		if rapid.IntRange(0, 7).Draw(t, "skip") != 7 {
			moves = append(moves, move{i, length.Draw(t, "length")})
		}
	}
	return moves
}

// play makes the moves, and returns what each request's caller must then hear, by tag.
func play(batch pipeline.Batch, moves []move, longest int) map[uint64]pipeline.Completion {
	want := map[uint64]pipeline.Completion{}
	for n, m := range moves {
		tag := uint64(batch.Request(m.request)[0])
		if m.length < 0 {
			batch.Fail(m.request, errOne)
			want[tag] = pipeline.Completion{Err: errOne}
			continue
		}
		reply := bytes.Repeat([]byte{byte(n)}, m.length)
		_ = batch.Reply(m.request, reply) // the completion shows whether it failed
		if _, answered := want[tag]; m.length <= longest {
			want[tag] = pipeline.Completion{Reply: reply}
		} else if !answered {
			want[tag] = pipeline.Completion{Err: pipeline.ErrTooLarge}
		}
	}
	return want
}

func TestServedRequestGetsItsLastAnswerHoweverThoseAreGiven(t *testing.T) {
	cfg := small
	cfg.Errors = []error{errOne, errAll}
	settest.Each(t, opener(cfg), func(outer *testing.T, w world) {
		clients := []*pipeline.Client{connect(outer, w.At(1), 0), connect(outer, w.At(2), 0)}
		rapid.Check(outer, func(t *rapid.T) {
			counts := rapid.SliceOfN(rapid.IntRange(1, cfg.MaxInFlight), 2, 2).Draw(t, "requests")
			for c, client := range clients {
				for i := range counts[c] {
					tag := byte(c*cfg.MaxInFlight + i)
					submit(outer, client, uint64(tag), string([]byte{tag}))
				}
			}
			moves := drawMoves(t, counts[0]+counts[1], cfg.MaxReply)
			verdict := rapid.SampledFrom([]error{nil, nil, nil, errAll}).Draw(t, "verdict")
			ctx, stop := context.WithCancel(outer.Context())
			played := make(chan map[uint64]pipeline.Completion, 1)
			served := settest.Go(func() error {
				return w.At(0).Serve(ctx, func(batch pipeline.Batch) error {
					played <- play(batch, moves, cfg.MaxReply)
					return verdict
				})
			})
			defer func() { stop(); settest.Expect(outer, served, context.Canceled) }()
			answers := settest.Receive(outer, played)
			for c, client := range clients {
				for i, got := range reapEitherWay(outer, client, counts[c], rapid.Bool().Draw(t, "borrow")) {
					want := answers[got.Tag]
					if verdict != nil {
						want = pipeline.Completion{Err: verdict}
					}
					if int(got.Tag) != c*cfg.MaxInFlight+i || !bytes.Equal(got.Reply, want.Reply) || !errors.Is(got.Err, want.Err) {
						t.Errorf("completion %d of client %d is %v, want %v", i, c, got, want)
					}
				}
			}
		})
	})
}

func TestReplyThatIsPlacedIsUnseenUntilTheRelease(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, replied, proceed := connect(t, w.At(1), 0), make(chan error), make(chan struct{})
		submit(t, client, 1, "request")
		serve(t, w.At(0), func(batch pipeline.Batch) error {
			replied <- echo(batch)
			<-proceed
			return nil
		})
		settest.Expect(t, replied)
		if completions, _ := client.Reap(ended()); len(completions) != 0 {
			t.Errorf("reaped %v", completions)
		}
		close(proceed)
		if got := reap(t, client, 1)[0]; string(got.Reply) != "request" {
			t.Errorf("reaped %v", got)
		}
	})
}

func TestBatchOfAHandlerThatPanickedCannotTouchItsSuccessorsReplies(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		submit(t, client, 1, "a")
		submit(t, client, 2, "b")
		var stray pipeline.Batch
		settest.Expect(t, settest.Go(func() (err error) {
			defer func() { err, _ = recover().(error) }()
			return w.At(0).Serve(t.Context(), func(batch pipeline.Batch) error {
				stray = batch
				panic(errors.Join(errOne, batch.Reply(0, []byte("x"))))
			})
		}), errOne)
		reap(t, client, 2)
		submit(t, client, 3, "third")
		submit(t, client, 4, "fourth")
		lead(t, w.At(0)).echo("third", "fourth")
		settest.Check(t, stray.Reply(1, []byte("stray")))
		stray.Fail(0, errOne)
		if err := stray.Release(nil); !errors.Is(err, pipeline.ErrClosed) {
			t.Errorf("Release returned %v", err)
		}
		if got := show(reap(t, client, 2)); got != "3:third 4:fourth " {
			t.Errorf("reaped %s", got)
		}
	})
}

func show(completions []pipeline.Completion) (s string) {
	for _, c := range completions {
		if s += fmt.Sprintf("%d:%s ", c.Tag, c.Reply); c.Err != nil {
			s += c.Err.Error()
		}
	}
	return s
}

func TestReplyThatIsOverdueIsNotOvertakenByAPlacedOne(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client, handled := connect(t, w.At(1), 0), make(chan error)
		serve(t, w.At(0), func(batch pipeline.Batch) error {
			length := small.MaxReply
			if string(batch.Request(0)) == "short" {
				length = 1
			}
			handled <- batch.Reply(0, bytes.Repeat(batch.Request(0)[:1], length))
			return nil
		})
		requests := []string{"fits", "overdue", "short"}
		for tag, request := range requests {
			submit(t, client, uint64(tag), request)
			settest.Expect(t, handled)
		}
		for tag, got := range reap(t, client, len(requests)) {
			if int(got.Tag) != tag || !bytes.HasPrefix(got.Reply, []byte(requests[tag][:1])) {
				t.Errorf("completion %d is %v", tag, got)
			}
		}
	})
}
