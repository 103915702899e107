package pipeline_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestEachRequestTimesOutExactlyOneTimeoutAfterItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		client, l := connect(t, p, time.Second), lead(t, p)
		type ending struct {
			after time.Duration
			err   error
		}
		start := func(request string) <-chan ending {
			result := make(chan ending, 1)
			go func() {
				began := time.Now()
				_, err := client.Call(t.Context(), []byte(request), nil)
				result <- ending{time.Since(began), err}
			}()
			time.Sleep(100 * time.Millisecond)
			return result
		}
		for range 2 { // the timer has stopped in between
			answered := start("answered")
			l.echo("answered")
			taken := start("taken")
			held := l.take("taken")
			waiting, blocked := start(strings.Repeat("w", 200)), start(strings.Repeat("b", 200))
			if got := <-answered; got.err != nil {
				t.Errorf("the answered call ended with %v", got.err)
			}
			for _, result := range []<-chan ending{taken, waiting, blocked} {
				got := <-result
				if got.after != time.Second || !errors.Is(got.err, pipeline.ErrTimeout) || !errors.Is(got.err, context.DeadlineExceeded) ||
					errors.Is(got.err, pipeline.ErrOutcomeUnknown) != (result == taken) {
					t.Errorf("got %v after %v", got.err, got.after)
				}
			}
			settest.Check(t, held.Release(nil))
			time.Sleep(time.Hour)
		}
		if n := figures(p).Timeouts; n != 6 {
			t.Errorf("counted %d timeouts, want 6", n)
		}
	})
}

func TestSubmissionTimesOutWithNobodyReaping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		client, l := connect(t, p, time.Second), lead(t, p)
		submit(t, client, 1, "answered in time")
		l.echo("answered in time")
		submit(t, client, 2, "expires")
		time.Sleep(2 * time.Second)
		submit(t, client, 3, "runs")
		l.echo("runs")
		got := reap(t, client, 3)
		if got[0].Err != nil || !neverRan(got[1].Err, pipeline.ErrTimeout) || got[2].Err != nil {
			t.Errorf("got %v", got)
		}
	})
}

func TestLongestTimeoutDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.New(small)
		client := connect(t, p, math.MaxInt64)
		time.Sleep(time.Hour)
		result := call(t.Context(), client, "patient", "patient")
		time.Sleep(1000 * time.Hour)
		lead(t, p).echo("patient")
		settest.Expect(t, result)
	})
}

func TestTimeoutEndsACallInEveryWayOfSleeping(t *testing.T) {
	eachWay(t, small, func(t *testing.T, w world, view view) {
		client := connect(t, w.At(1), time.Millisecond)
		var results []<-chan error
		for range 2 * small.MaxInFlight {
			results = append(results, call(t.Context(), view(client), "no leader", ""))
		}
		for _, result := range results {
			settest.Expect(t, result, pipeline.ErrTimeout)
		}
	})
}

func TestCrowdTimesOutNeverEarlyAndAtMostA64thLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout, callers = 64 * time.Second, 3000
		client := connect(t, pipeline.New(pipeline.Config{MaxInFlight: callers / 2}), timeout)
		results := make(chan time.Duration, callers)
		for range callers {
			go func() {
				began := time.Now()
				if _, err := client.Call(t.Context(), nil, nil); !errors.Is(err, pipeline.ErrTimeout) {
					t.Errorf("got %v", err)
				}
				results <- time.Since(began)
			}()
			time.Sleep(3 * time.Millisecond)
		}
		for range callers {
			if took := <-results; took < timeout || took > timeout+time.Second {
				t.Fatalf("a call took %v", took)
			}
		}
	})
}
