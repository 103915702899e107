package shm

// Nothing announces a released file lock, so someone must poll. Every
// attachment wakes once a period. If no sweep of the locks is fresh, it elects
// itself the watcher and makes one; either way it then looks for departures. No
// process is relied on, so any number may be dead or stopped.
//
// A death is thus acted on everywhere within period + fresh, and one fresh more
// if a watcher fails mid-sweep. The period is as long as that allows, because
// waking an idle Go process is dear. This is the library's only timer, and it
// wakes no waiter unless an attachment has ended.

import (
	"time"

	"github.com/wakeup/wakeup/internal/tenant"
)

const (
	period = 600 * time.Millisecond
	fresh  = 100 * time.Millisecond

	unfinished = 1 // in header.patrol
)

func (s *Segment) watch() {
	timer := time.NewTimer(period)
	defer timer.Stop()
	var seen int64
	for {
		select {
		case <-s.stopWatch:
			return
		case <-timer.C:
		}
		if s.patrol(seen) {
			timer.Reset(period)
		} else {
			timer.Reset(fresh)
		}
		seen = s.head.patrol.Load()
		s.recoverMu.Lock()
		s.announce()
		s.recoverMu.Unlock()
	}
}

// patrol sweeps if that is due. It reports false if another's sweep is under way.
func (s *Segment) patrol(seen int64) bool {
	// The wall clock is the one that all containers share. It can step, so a
	// stamp that was already there at the last call is never fresh.
	last, now := s.head.patrol.Load(), time.Now().UnixNano()
	if age := time.Duration(now - last); last != seen && age > -time.Millisecond && age < fresh {
		return last&unfinished == 0
	}
	// Stamp before sweeping, or one slow sweep would set everyone sweeping.
	if !s.head.patrol.CompareAndSwap(last, now|unfinished) {
		return false
	}
	s.sweep()
	s.head.patrol.CompareAndSwap(now|unfinished, now&^unfinished)
	return true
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
	} else {
		tenant.Of(s).RetryAll()
	}
}
