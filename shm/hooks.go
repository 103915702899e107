package shm

import (
	"fmt"
	"slices"
	"sync"
)

// OnDeparture arranges for f to run, in this process, after any attachment's end,
// until stop is called: within milliseconds as a rule, and always within a second. One
// run may stand for several departures; f finds out who is gone with [Segment.Alive].
// It must not block, or call Recover or Close.
func (s *Segment) OnDeparture(f func()) (stop func()) {
	remove := s.onDeparture.add(func() {
		s.departureMu.Lock()
		defer s.departureMu.Unlock()
		if !s.closed.Load() {
			f()
		}
	})
	drop := attachment{s}.AddDuty(fmt.Sprint("the hook of ", s.self)) // nobody can stand in
	return sync.OnceFunc(func() { remove(); drop() })
}

// awaitDepartureHooks comes after the segment is marked closed, so no more begin.
func (s *Segment) awaitDepartureHooks() {
	s.departureMu.Lock()
	defer s.departureMu.Unlock()
}

// OnClose arranges for f to run when Close is called, while the memory is
// still shared, unless stop is called first. The latest added runs first. Added
// after every set and semaphore was opened, f can still use them; added before
// them all, it runs once their calls and repairs have ended. If Close has already
// begun, f runs before OnClose returns, and the memory may no longer be shared.
func (s *Segment) OnClose(f func()) (stop func()) {
	// Either Close finds the hook or this call finds the segment closed; maybe both.
	f = sync.OnceFunc(f)
	stop = s.onClose.add(f)
	if s.closed.Load() {
		f()
	}
	return stop
}

// An attachment is a Segment as its tenants see it.
type attachment struct{ *Segment }

func (s attachment) Closing() bool { return s.closed.Load() }

type hooks struct {
	mu    sync.Mutex
	funcs []*func()
}

func (h *hooks) add(f func()) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.funcs = append(h.funcs, &f)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.funcs = slices.DeleteFunc(h.funcs, func(g *func()) bool { return g == &f })
	}
}

func (h *hooks) run() {
	h.mu.Lock()
	funcs := slices.Clone(h.funcs)
	h.mu.Unlock()
	for _, f := range slices.Backward(funcs) {
		(*f)()
	}
}
