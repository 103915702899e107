//go:build linux && pausepoints

package hostile

import (
	"errors"
	"testing"

	"github.com/wakeup/wakeup/syncrep"
)

func TestExploreWatermark(t *testing.T) {
	const points = "watermark. queue.enqueue. queue.raise. lock.try. lock.release.entered lock.defer. lock.work. slot.sleep.checked"
	holding := func(w *world, positions ...syncrep.Position) *syncrep.Watermark {
		m := syncrep.NewWatermark()
		for _, pos := range positions {
			w.ok(m.Begin(forever, pos))
		}
		return m
	}
	// late begins a position that the mark may be about to pass.
	late := func(w *world, m *syncrep.Watermark, pos syncrep.Position) {
		if w.ok(m.Begin(forever, pos), syncrep.ErrBelowMark) {
			found := m.Position()
			w.yield()
			w.require(found <= pos && m.Position() <= max(found, pos-1), "an open position holds the mark")
			w.ok(m.Done(pos))
		}
	}
	ends := func(w *world, m *syncrep.Watermark, want syncrep.Position) {
		w.finally(func() { w.require(m.Position() == want, "the mark ends at the highest position") })
	}
	explore(t, []scenario{
		{"done out of order", points, func(w *world) {
			m := holding(w, 1, 2)
			w.party("1", func() { w.ok(m.Done(1)) })
			w.party("2", func() { w.ok(errors.Join(m.Done(2), m.Wait(forever, 2))) })
			ends(w, m, 2)
		}},
		{"a begin races the mark", points, func(w *world) {
			m := holding(w, 5)
			w.party("late", func() { late(w, m, 3) })
			w.party("5", func() { w.ok(m.Done(5)) })
			ends(w, m, 5)
		}},
		{"a reader races the mark", points, func(w *world) {
			m := holding(w, 1, 2)
			w.ok(m.Done(2))
			w.party("reader", func() { late(w, m, 2) })
			w.party("1", func() { w.ok(m.Done(1)) })
			ends(w, m, 2)
		}},
	})
}
