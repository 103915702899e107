package syncrep

import (
	"context"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// scoped cleans up after one case of a property, not after all of them.
type scoped struct {
	testing.TB
	run *rapid.T
}

func (s scoped) Cleanup(f func()) { s.run.Cleanup(f) }

type modelWaiter struct {
	waiter
	level Level
	pos   Position
}

type queueModel struct {
	waiters, advancer *Queue

	reached Position
	closed  bool
	queued  []modelWaiter
}

func (m *queueModel) enqueue(t *rapid.T) {
	for range rapid.IntRange(1, 8).Draw(t, "waiters") {
		pos := max(m.reached, 3) - 3 + Position(rapid.IntRange(0, 40).Draw(t, "ahead"))
		if m.closed && pos > m.reached {
			wantError(t, m.waiters.Wait(background, pos), ErrClosed)
		} else if len(m.queued) < testSlots {
			m.queued = append(m.queued, modelWaiter{waiter: watch(m.waiters.Enqueue(background, pos)), pos: pos})
		}
	}
}

func (m *queueModel) advance(t *rapid.T) {
	pos := max(m.reached, 3) - 3 + Position(rapid.IntRange(0, 12).Draw(t, "step"))
	if m.closed {
		wantError(t, m.advancer.Advance(pos), ErrClosed)
		return
	}
	if rapid.Bool().Draw(t, "lock busy") {
		defer holdLock(t, m.waiters.view.Core)()
	}
	wantError(t, m.advancer.Advance(pos))
	m.reached = max(m.reached, pos)
}

func (m *queueModel) cancel(t *rapid.T) {
	if len(m.queued) == 0 {
		t.Skip("nobody waits")
	}
	i := rapid.IntRange(0, len(m.queued)-1).Draw(t, "which")
	if rapid.Bool().Draw(t, "lock busy") { // which leaves the entry linked
		defer holdLock(t, m.advancer.view.Core)()
	}
	wantError(t, m.queued[i].Wait(cancelled), context.Canceled)
	m.queued = slices.Delete(m.queued, i, i+1)
}

func (m *queueModel) close() {
	m.advancer.CloseWithError(errors.New("the log is gone"))
	m.closed = true
}

func (m *queueModel) check(t *rapid.T) {
	m.queued = slices.DeleteFunc(m.queued, func(w modelWaiter) bool {
		switch {
		case w.pos <= m.reached:
			w.wantReleased(t)
		case m.closed:
			w.wantReleased(t, ErrClosed)
		default:
			w.wantWaiting(t)
			return false
		}
		return true
	})
	if pos, n := m.waiters.Position(), depth(m.advancer); pos != m.reached || n != len(m.queued) {
		t.Fatalf("position %d with %d waiters, want %d with %d", pos, n, m.reached, len(m.queued))
	}
}

func TestQueueAgreesWithModel(t *testing.T) {
	eachHome(t, func(outer *testing.T, h home) {
		rapid.Check(outer, func(t *rapid.T) {
			var m queueModel
			m.waiters, m.advancer = h.queue(scoped{outer, t})
			actions := map[string]func(*rapid.T){
				"enqueue": m.enqueue,
				"advance": m.advance,
				"cancel":  m.cancel,
				"rebuild": func(*rapid.T) { m.advancer.view.Core.lock.Repair() },
				"":        m.check,
			}
			t.Repeat(actions)
			m.close()
			t.Repeat(actions)
		})
	})
}
