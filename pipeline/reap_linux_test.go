package pipeline_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestEachClientsRequestsKeepTheirOrderAndCompleteOnce(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		const each = 2000
		var next [3]uint32
		serve(t, w.At(0), func(batch pipeline.Batch) error {
			for i := range batch.Len() {
				request := batch.Request(i)
				if party, n := request[0], binary.LittleEndian.Uint32(request[1:]); n != next[party] {
					return fmt.Errorf("client %d's request %d came in place of %d", party, n, next[party])
				}
				next[request[0]]++
			}
			return echo(batch)
		})
		request := func(party int, n uint64) []byte {
			return append(binary.LittleEndian.AppendUint32([]byte{byte(party)}, uint32(n)), make([]byte, n*37%190)...)
		}
		clients := []*pipeline.Client{connect(t, w.At(0), 0), connect(t, w.At(1), 0), connect(t, w.At(2), 0)}
		settest.Together(t, 2*len(clients), func(half int) error {
			party := half / 2
			for n := uint64(0); n < each; {
				if half%2 == 0 {
					if err := clients[party].Submit(t.Context(), n, request(party, n)); err != nil {
						return err
					}
					n++
					continue
				}
				completions, err := clients[party].Reap(t.Context())
				if err != nil {
					return err
				}
				for _, c := range completions {
					if c.Err != nil || c.Tag != n || string(c.Reply) != string(request(party, n)) {
						return fmt.Errorf("completion %d is %v", n, c)
					}
					n++
				}
			}
			return nil
		})
	})
}

func TestCompletionsCountAsInFlightUntilTheyAreReaped(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		for tag := range small.MaxInFlight {
			submit(t, client, uint64(tag), "")
		}
		lead(t, w.At(0)).echo(make([]string, small.MaxInFlight)...)
		if err := client.TrySubmit(99, nil); !errors.Is(err, pipeline.ErrFull) {
			t.Fatalf("TrySubmit returned %v", err)
		}
		blocked := settest.Go(func() error { return client.Submit(t.Context(), 99, nil) })
		until(t, "Submit to block", func() bool { return figures(w.At(0)).SpaceWaits == 2 })
		reap(t, client, small.MaxInFlight)
		settest.Expect(t, blocked)
	})
}

func TestReapUnderAnEndedContextIsAPoll(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		submit(t, client, 7, "ping")
		if got, err := client.Reap(ended); got != nil || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, %v", got, err)
		}
		lead(t, w.At(0)).echo("ping")
		if got, err := client.Reap(ended); err != nil || len(got) != 1 || got[0].Tag != 7 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestSecondReaperIsRefused(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), 0)
		first := settest.Go(func() error { _, err := client.Reap(t.Context()); return err })
		settest.AwaitAsleep(t, w.Set(0), 1)
		if _, err := client.Reap(t.Context()); !errors.Is(err, sema.ErrBusy) {
			t.Errorf("got %v", err)
		}
		settest.Check(t, client.Close())
		settest.Expect(t, first, pipeline.ErrClosed)
	})
}

// Only so many are collected at a time, and the rest must not be taken for unanswered.
func TestThousandsOfAnswersOutOfOrderAndWithdrawnAreEachReapedOnce(t *testing.T) {
	const part = 1500
	cfg := pipeline.Config{MaxClients: 1, MaxInFlight: 4 * part, MaxRequest: 8, MaxReply: 8, Buffer: 64 << 10}
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		l, gone := lead(t, w.At(0)), connect(t, w.At(1), 0)
		var batches []pipeline.Batch
		fill := func(client *pipeline.Client) {
			var all []string
			for tag := len(batches) * part; len(all) < part; tag++ {
				all = append(all, fmt.Sprint(tag))
				submit(t, client, uint64(tag), fmt.Sprint(tag))
			}
			batches = append(batches, l.take(all...))
		}
		fill(gone)
		settest.Check(t, gone.Close())
		client := connect(t, w.At(1), 0)
		fill(client)
		fill(client)
		for _, i := range []int{2, 0, 1} {
			settest.Check(t, batches[i].Release(echo(batches[i])))
		}
		for i, c := range reap(t, client, 2*part) {
			if want := (i+part)%(2*part) + part; c.Err != nil || c.Tag != uint64(want) || string(c.Reply) != fmt.Sprint(want) {
				t.Fatalf("completion %d is %v, want %d", i, c, want)
			}
		}
	})
}

// The leader answers a moment before it finishes, and in between there is no room and
// nothing more to reap.
func TestSubmittingAndReapingInTurnNeverHangs(t *testing.T) {
	settest.Each(t, opener(pipeline.Config{MaxClients: 1, MaxInFlight: 1, MaxRequest: 1, MaxReply: 1, Buffer: 64}), func(t *testing.T, w world) {
		serve(t, w.At(0), echo)
		client := connect(t, w.At(1), 0)
		settest.Expect(t, settest.Go(func() (err error) {
			for n := 0; n < 5000 && err == nil; n++ {
				if err = client.TrySubmit(0, nil); errors.Is(err, pipeline.ErrFull) {
					_, err = client.Reap(t.Context())
				}
			}
			return err
		}))
	})
}

func TestReapAfterErrFullReturnsWhenWithdrawnRequestsMakeRoom(t *testing.T) {
	settest.Each(t, opener(small), func(t *testing.T, w world) {
		client := connect(t, w.At(1), time.Nanosecond)
		for range small.MaxInFlight {
			submit(t, client, 0, "timed out")
		}
		reap(t, client, small.MaxInFlight)
		if err := client.TrySubmit(0, nil); !errors.Is(err, pipeline.ErrFull) {
			t.Fatalf("TrySubmit returned %v", err)
		}
		reaped := settest.Go(func() error { _, err := client.Reap(t.Context()); return err })
		settest.AwaitAsleep(t, w.Set(0), 1)
		serve(t, w.At(0), echo)
		settest.Expect(t, reaped)
		submit(t, client, 0, "")
	})
}

func TestCompletionBehindAnOpenBatchCountsOnce(t *testing.T) {
	p := pipeline.New(small)
	client, l := connect(t, p, 0), lead(t, p)
	submit(t, client, 0, "held")
	l.take("held")
	for range small.MaxInFlight - 3 {
		submit(t, client, 0, "")
	}
	l.echo(make([]string, small.MaxInFlight-3)...)
	collector := call(t.Context(), client, "call", "call")
	l.echo("call")
	settest.Expect(t, collector)
	submit(t, client, 0, "the last that fits")
}

func TestCallersThatWaitForRoomCannotStarveTrySubmit(t *testing.T) {
	cfg := pipeline.Config{MaxInFlight: 1, MaxRequest: 8, MaxReply: 8}
	for name, end := range map[string]func(*leader, *pipeline.Client) error{
		"answered": func(l *leader, _ *pipeline.Client) error {
			l.echo("b")
			l.echo("c")
			l.echo("try")
			return nil
		},
		"closed": func(_ *leader, c *pipeline.Client) error { c.Close(); return pipeline.ErrNeverRan },
	} {
		t.Run(name, func(t *testing.T) {
			settest.Each(t, opener(cfg), func(t *testing.T, w world) {
				client, l := connect(t, w.At(1), 0), lead(t, w.At(0))
				for _, request := range []string{"a", "b", "c"} {
					enter(t.Context(), t, w.At(0), client, request)
				}
				request := []byte("try")
				if err := client.TrySubmit(7, request); !errors.Is(err, pipeline.ErrFull) {
					t.Fatalf("got %v", err)
				}
				reaped := settest.Go(func() error { _, err := client.Reap(t.Context()); return err })
				l.echo("a") // its room goes to b
				settest.Expect(t, reaped)
				settest.Check(t, client.TrySubmit(7, request))
				clear(request)
				if err := client.TrySubmit(8, request); !errors.Is(err, pipeline.ErrFull) {
					t.Fatalf("a second request got %v", err)
				}
				enter(t.Context(), t, w.At(0), client, "d") // which comes after it
				want := end(l, client)
				if got := reap(t, client, 1)[0]; got.Tag != 7 || !errors.Is(got.Err, want) {
					t.Errorf("got %v", got)
				}
			})
		})
	}
}

func TestCallersThatGiveUpWaitingForRoomCannotStarveTrySubmit(t *testing.T) {
	p := pipeline.New(small)
	client := connect(t, p, 0)
	submit(t, client, 1, long)
	ctx, cancel := context.WithCancel(t.Context())
	quitter := enter(ctx, t, p, client, long)
	enter(t.Context(), t, p, client, long)
	if err := client.TrySubmit(2, nil); !errors.Is(err, pipeline.ErrFull) {
		t.Fatalf("got %v", err)
	}
	cancel()
	settest.Expect(t, quitter, pipeline.ErrNeverRan)
	submit(t, client, 2, "")
}
