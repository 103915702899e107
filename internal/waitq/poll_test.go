package waitq

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/internal/observe"
)

// polled makes one wait, which is over at the given look, and reports whether it took more than one.
func polled(p *BusyPoll, overAt int) bool {
	looks := 0
	p.Until(func() bool { looks++; return looks == overAt })
	return looks > 1
}

// gaps returns how many waits go without a poll before each of the next n that have one.
func gaps(p *BusyPoll, n, overAt int) (all []int) {
	for gap := 0; len(all) < n; gap++ {
		if polled(p, overAt) {
			all, gap = append(all, gap), -1
		}
	}
	return all
}

func TestPollBacksOffWhileItFailsAndComesBackWhenItPays(t *testing.T) {
	const never, soon = -1, 3
	var counters observe.WaitCounters
	p := NewBusyPoll(&counters)
	for _, c := range []struct {
		overAt int
		want   []int
	}{
		{never, []int{0, 1, 3, 7, 15, 31, 63, 63}},
		{soon, []int{63, 0, 0, 0, 0}},
		{never, []int{0, 3, 7}},
	} {
		if got := gaps(&p, len(c.want), c.overAt); !slices.Equal(got, c.want) {
			t.Errorf("waits that are over at look %d: gaps of %v, want %v", c.overAt, got, c.want)
		}
	}
	var waits observe.Waits
	if counters.AddTo(&waits); waits.PollHits != 5 || waits.PollMisses != 11 {
		t.Errorf("%d hits and %d misses", waits.PollHits, waits.PollMisses)
	}
}

func TestPollThatIsOffNeverLooks(t *testing.T) {
	if new(BusyPoll).Until(func() bool { return true }) {
		t.Error("it looked")
	}
}

func TestPollEndsThoughTheClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if p := NewBusyPoll(new(observe.WaitCounters)); p.Until(func() bool { return false }) {
			t.Error("it succeeded")
		}
	})
}
