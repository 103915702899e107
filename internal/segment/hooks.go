package segment

import (
	"fmt"
	"slices"
	"sync"

	"github.com/wakeup/wakeup/internal/stall"
)

// OnDeparture is documented as shm.Segment.OnDeparture.
func (s *Segment) OnDeparture(f func()) (stop func()) {
	remove := s.onDeparture.add(func() {
		s.departureMu.Lock()
		defer s.departureMu.Unlock()
		if !s.closed.Load() {
			stall.Short.Bound() // this may be the poll, which makes only raw calls
			f()
		}
	})
	drop := s.Subscribe(fmt.Sprint("the hook of ", s.self)) // nobody can stand in
	return sync.OnceFunc(func() { remove(); drop() })
}

// awaitDepartureHooks comes after the segment is marked closed, so no more begin.
func (s *Segment) awaitDepartureHooks() {
	s.departureMu.Lock()
	defer s.departureMu.Unlock()
}

// OnClose is documented as shm.Segment.OnClose.
func (s *Segment) OnClose(f func()) (stop func()) {
	// Either Close finds the hook or this call finds the segment closed; maybe both.
	f = sync.OnceFunc(f)
	stop = s.onClose.add(f)
	if s.closed.Load() {
		f()
	}
	return stop
}

// Closing reports whether Close has begun.
func (s *Segment) Closing() bool { return s.closed.Load() }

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
