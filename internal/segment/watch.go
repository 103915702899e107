package segment

// The poll finds the deaths that no lookout does: where inotify cannot be had, or
// all lookouts are dead or stopped. Every attachment wakes once a period. If no sweep
// of the locks is fresh, it makes one; either way it then looks for departures. No
// process is relied on, so any number may be dead or stopped.
//
// A death is thus acted on everywhere within period + fresh, and one fresh more
// if a sweeper fails part-way. The period is as long as that allows, because
// waking an idle Go process is dear. The poll wakes no waiter unless an attachment
// has ended.

import "time"

const (
	period = 600 * time.Millisecond
	fresh  = 100 * time.Millisecond

	unfinished = 1 // in header.patrol
)

// startWatching sweeps first, since this process may not live to see a poll.
func (s *Segment) startWatching() {
	// In a testing/synctest bubble, whose times have no monotonic part, a blocked
	// thread would stop the clock.
	now := time.Now()
	s.hearsEvents = now != now.Round(0)
	s.notePoll()
	s.sweep()
	s.announced.Store(s.head.departures())
	s.alarm = newAlarm(s.hearsEvents)
	s.watchers.Go(s.poll)
	if s.hearsEvents {
		seen := s.listener().prompts.Load()
		s.watchers.Go(func() { s.listen(seen) })
		// Either a newcomer finds that this one listens, or this one finds the newcomer.
		s.listener().duties.Store(noDuty)
		s.takeVacantSeat()
		s.recruit(s.self)
	}
}

// stopWatching comes after the segment is marked closed.
func (s *Segment) stopWatching() {
	if s.hearsEvents {
		s.listener().prompt()
	}
	s.alarm.stop()
	s.watchers.Wait()
	s.lookout.stop()
}

func (s *Segment) poll() {
	var seen int64
	for next := period; s.alarm.sleep(next); {
		if next = period; !s.patrol(seen, time.Now().Add(-fresh)) {
			next = fresh
		}
		seen = s.head.patrol.Load()
		s.keepSeats()
		s.dropClaimIfRemoved()
		s.presence().polled.Store(0)
		if s.announce(false) {
			next = fresh // to take over in time if that repairer is stopped
		}
		s.notePoll()
	}
}

// patrol sweeps, unless a sweep that began after since has finished. It reports false if
// it has not, because another's sweep is under way.
func (s *Segment) patrol(seen int64, since time.Time) bool {
	// The wall clock is the one that all containers share. It can step, so a
	// stamp that was already there at the last call is never fresh.
	last, now := s.head.patrol.Load(), time.Now().UnixNano()
	switch age := time.Duration(now - last); {
	case last == seen || age <= -time.Millisecond:
	case last&unfinished == 0 && last > since.UnixNano():
		return true
	case last&unfinished != 0 && age < fresh:
		return false
	}
	// Stamp before sweeping and as it goes on, or one slow sweep would set everyone sweeping.
	stamp := now | unfinished
	if !s.head.patrol.CompareAndSwap(last, stamp) {
		return false
	}
	s.sweepFrom(0, func() bool {
		stamp = time.Now().UnixNano() | unfinished
		s.head.patrol.Store(stamp)
		return true
	})
	s.head.patrol.CompareAndSwap(stamp, now&^unfinished)
	return true
}

// Recover is documented as shm.Segment.Recover.
func (s *Segment) Recover() {
	if !s.closed.Load() {
		s.sweep()
		s.announce(true)
		s.objects.awaitRepairs()
	}
}

// announce has tenants repair whatever is due, and tells the hooks of departures.
// It reports whether it has left a repair to another attachment, which force rules out.
func (s *Segment) announce(force bool) (leftToAnother bool) {
	s.recoverMu.Lock()
	defer s.recoverMu.Unlock()
	if s.closed.Load() {
		return false
	}
	departures := s.head.departures()
	if s.announced.Load() != departures {
		s.announced.Store(departures)
		s.onDeparture.run()
	}
	return s.objects.repairThrough(Pass{Phase: Last, Departures: departures, Force: force})
}
