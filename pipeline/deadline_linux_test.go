package pipeline_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

func TestLeaderSeesTheEarlierOfTheContextsDeadlineAndTheTimeout(t *testing.T) {
	const none, huge = 0, 1<<63 - 1
	for _, tc := range []struct{ timeout, deadline, want time.Duration }{
		{none, time.Hour, time.Hour}, {time.Hour, none, time.Hour}, {time.Hour, time.Minute, time.Minute}, {time.Minute, time.Hour, time.Minute},
		{huge, none, huge}, {none, huge, huge}, {none, none, none},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := pipeline.New(pipeline.Config{MaxInFlight: 1})
			c, l := connect(t, p, tc.timeout), lead(t, p)
			earlier, cancel := context.WithTimeout(t.Context(), time.Second) // its place must not keep this
			defer cancel()
			called := call(earlier, c, "", "")
			l.echo("")
			settest.Expect(t, called)

			ctx, start := t.Context(), time.Now()
			if tc.deadline != none {
				ctx, cancel = context.WithTimeout(ctx, tc.deadline)
				defer cancel()
			}
			called = call(ctx, c, "", "")
			batch := l.take("")
			time.Sleep(time.Second)
			got, ok := batch.Deadline(0)
			if late := got.Sub(start.Add(tc.want)); ok != (tc.want != none) || ok && (late < 0 || late > time.Microsecond) {
				t.Errorf("%+v: the deadline is %v, %t", tc, got, ok)
			}
			settest.Check(t, batch.Release(nil))
			settest.Expect(t, called)
		})
	}
}

// A crowd goes undated for a 64th of its timeout.
func TestCrowdsDeadlinesAreNeverEarlyAndStopMoving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout, crowd = 64 * time.Second, 600
		p := pipeline.New(pipeline.Config{})
		c, l, start := connect(t, p, timeout), lead(t, p), time.Now()
		for range crowd {
			submit(t, c, 0, "")
		}
		batch := l.take(make([]string, crowd)...)
		for _, wait := range []time.Duration{0, timeout / 2} {
			time.Sleep(wait)
			for i := range crowd {
				if got, _ := batch.Deadline(i); got.Sub(start) < timeout || got.Sub(start) > timeout+time.Second+time.Microsecond {
					t.Fatalf("after %v, request %d has %v", wait, i, got.Sub(start))
				}
			}
		}
	})
}
