package park

// A caller that selects on a ticket takes a value on the channel for the real
// thing, so unlike Await it cannot shrug off a stray wake. The waker therefore
// tests the condition on its behalf, and leaves the slot armed if it is false.

import (
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/waitq"
)

var alwaysReady = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (s *Slot) startSelecting() <-chan struct{} {
	if s.ready == nil {
		s.ready = make(chan struct{}, 1)
	}
	s.set.backing.prepareSleep(Goroutine, false)
	s.wanted = true
	s.reselect()
	return s.ready
}

// stopSelecting gives the channel up if anyone may still be receiving from it,
// who would take the next ticket's value. That is so unless the value has been
// received and the next ticket is the same owner's.
func (s *Slot) stopSelecting() {
	if !s.wanted {
		return
	}
	s.wanted = false
	s.unselect()
	received := s.yielded
	select {
	case <-s.ready:
		received = false
	default:
	}
	if s.borrowed || !received {
		s.ready = nil
	}
}

func (s *Slot) reselect() {
	hook.At("slot.select.entered")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.selects, s.yielded = true, false
	s.cell.word.Or(uint64(asGoroutine | selecting))
	s.yieldIfOver(s.cell)
}

func (s *Slot) unselect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.selects = false
	s.cell.word.And(^uint64(sleepBits))
}

// wakeSelect reports false if the word is no longer w.
func (s *Slot) wakeSelect(c *cell, w word) bool {
	hook.At("slot.select.woken")
	s.mu.Lock()
	defer s.mu.Unlock()
	// Rearm before testing, so that a waker who comes after the test is heard.
	if !c.swap(w, w&^owed) {
		return false
	}
	if s.selects {
		s.yieldIfOver(c)
	} else {
		s.wakeLocally() // the word is damaged
	}
	return true
}

// yieldIfOver needs mu, and the slot armed for select.
func (s *Slot) yieldIfOver(c *cell) {
	if !s.pending.over() && !s.set.closed.Load() {
		return
	}
	c.word.And(^uint64(sleepBits))
	s.set.syncRace()
	s.yielded = true
	waitq.Send(s.ready)
}
