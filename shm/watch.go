package shm

// Nothing announces a released file lock, so one attachment, the watcher,
// polls them all and raises a heartbeat. The others only read memory. One that
// finds the heartbeat unchanged since its last tick becomes the watcher; of two
// watchers, the first to see the other's beat stands down.
//
// A death is thus acted on everywhere within three ticks, even if it was the
// watcher that died or the watcher is stopped. This is the library's only
// timer, and it wakes nobody unless an attachment has ended.

import (
	"slices"
	"sync"
	"time"
)

const tick = 200 * time.Millisecond

func (s *Segment) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	beat := s.head.sweeps.Load()
	for {
		select {
		case <-s.stopWatch:
			return
		case <-ticker.C:
		}
		// Beat before sweeping, or one slow sweep would set everyone sweeping.
		if s.head.sweeps.CompareAndSwap(beat, beat+1) {
			s.sweep()
			beat++
		} else {
			beat = s.head.sweeps.Load()
		}
		s.recoverMu.Lock()
		s.announce()
		s.recoverMu.Unlock()
	}
}

// Recover looks for dead processes now, and returns once this attachment has
// repaired what they left. It happens by itself within a second; a supervisor
// that has just reaped a child can call it to save the wait.
func (s *Segment) Recover() {
	s.recoverMu.Lock()
	defer s.recoverMu.Unlock()
	if !s.closed.Load() {
		s.sweep()
		s.announce()
	}
}

func (s *Segment) announce() {
	if now := s.head.departures(); now != s.announced {
		s.announced = now
		s.onDeparture.run()
	}
}

// OnDeparture arranges for f to run, in this process, within a second of any
// attachment's end, until stop is called. One run may stand for several
// departures; f finds out who is gone with [Segment.Alive]. It must not block,
// or call Recover or Close.
func (s *Segment) OnDeparture(f func()) (stop func()) { return s.onDeparture.add(f) }

// OnClose arranges for f to run when Close is called, while the memory is
// still shared, unless stop is called first. The latest added runs first. If
// Close has already begun, f runs before OnClose returns, and the memory may
// no longer be shared.
func (s *Segment) OnClose(f func()) (stop func()) {
	// Either Close finds the hook or this call finds the segment closed; maybe both.
	f = sync.OnceFunc(f)
	stop = s.onClose.add(f)
	if s.closed.Load() {
		f()
	}
	return stop
}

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
