package wakepipe

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAProcessThatUsesLittleCPUIsQuiet(t *testing.T) {
	const us = time.Microsecond
	synctest.Test(t, func(t *testing.T) {
		var used time.Duration
		g := Gauge{CPUTime: func() time.Duration { return used }}
		for _, c := range []struct {
			name       string
			wall, cpu  time.Duration // of each sleep
			quietAfter int           // sleeps; 0 for never
		}{
			{"idle", 1000 * us, 20 * us, FirstSpan},
			{"spinning", 30 * us, 30 * us, 0},
			{"idle again", 1000 * us, 20 * us, 2 * FirstSpan << maxBackoff},
			{"busy on a crowded machine", 100_000 * us, 10_000 * us, 0},
		} {
			for sleep := range 5000 {
				quiet := g.Quiet()
				if c.quietAfter == 0 && sleep > 2*FirstSpan && quiet || c.quietAfter != 0 && sleep >= c.quietAfter && !quiet {
					t.Fatalf("%s: quiet is %v at sleep %d", c.name, quiet, sleep)
				}
				time.Sleep(c.wall)
				used += c.cpu
			}
		}
	})
}

// With one processor, other goroutines may run only while the waiter is on the pipe.
func TestProcessThatIsBusyOnlyOnThePipeSeldomTriesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var used time.Duration
		g, tries := Gauge{CPUTime: func() time.Duration { return used }}, 0
		for range 10_000 {
			if time.Sleep(10 * time.Millisecond); g.Quiet() {
				used += 10 * time.Millisecond
				tries++
			}
		}
		if tries > 100 {
			t.Errorf("%d of 10,000 sleeps were on the pipe", tries)
		}
	})
}
