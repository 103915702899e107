package segment

// The poll finds the deaths that no detector does: where inotify cannot be had, or
// all detectors are dead or stopped. Every attachment wakes once a period. If no scan
// of the locks is fresh, it makes one; either way it then looks for departures. No
// process is relied on, so any number may be dead or stopped.
//
// A death is thus acted on everywhere within period + fresh, and one fresh more
// if a scanner fails part-way. A stopped repairer adds its lease. The period is as long as that allows, because
// waking an idle Go process is dear. The poll wakes no waiter unless an attachment
// has ended, or is stopped.

import "time"

const (
	period = 600 * time.Millisecond
	fresh  = 100 * time.Millisecond

	unfinished = 1 // in header.lastScan
)

// startMonitoring scans first, since this process may not live to see a poll.
func (s *Segment) startMonitoring() {
	// In a testing/synctest bubble, whose times have no monotonic part, a blocked
	// thread would stop the clock.
	now := time.Now()
	s.hearsEvents = now != now.Round(0)
	s.notePoll(false)
	s.scan()
	s.announced.Store(s.head.departures())
	s.alarm = newAlarm(s.hearsEvents)
	s.monitors.Go(s.poll)
	if s.hearsEvents {
		seen := s.listener().notifications.Load()
		s.monitors.Go(func() { s.listen(seen) })
		// Either a newcomer finds that this one listens, or this one finds the newcomer.
		s.listener().subscriptions.Store(noSubscription)
		s.fillVacantPosition()
		s.fillPositions(s.self)
	}
}

// stopMonitoring comes after the segment is marked closed.
func (s *Segment) stopMonitoring() {
	if s.hearsEvents {
		s.listener().notify()
	}
	s.alarm.stop()
	s.monitors.Wait()
	s.detector.stop()
}

func (s *Segment) poll() {
	var seen int64
	for next := period; s.alarm.sleep(next); {
		if next = period; !s.scanIfDue(seen, time.Now().Add(-fresh)) {
			next = fresh
		}
		seen = s.head.lastScan.Load()
		s.maintainPositions()
		s.dropClaimIfRemoved()
		s.notePoll(true)
		if s.announce(false) {
			next = fresh // to take over in time if that repairer is stopped
		}
		s.notePoll(false)
	}
}

// scanIfDue scans, unless a scan that began after since has finished. It reports false if
// it has not, because another's scan is under way.
func (s *Segment) scanIfDue(seen int64, since time.Time) bool {
	// The wall clock is the one that all containers share. It can step, so a
	// stamp that was already there at the last call is never fresh.
	last, now := s.head.lastScan.Load(), time.Now().UnixNano()
	switch age := time.Duration(now - last); {
	case last == seen || age <= -time.Millisecond:
	case last&unfinished == 0 && last > since.UnixNano():
		return true
	case last&unfinished != 0 && age < fresh:
		return false
	}
	// Stamp before scanning and as it goes on, or one slow scan would set everyone scanning.
	stamp := now | unfinished
	if !s.head.lastScan.CompareAndSwap(last, stamp) {
		return false
	}
	s.scanFrom(0, func() bool {
		stamp = time.Now().UnixNano() | unfinished
		s.head.lastScan.Store(stamp)
		return true
	})
	s.noteHalts()
	s.head.lastScan.CompareAndSwap(stamp, now&^unfinished)
	return true
}

// Recover is documented as shm.Segment.Recover.
func (s *Segment) Recover() {
	if !s.closed.Load() {
		s.scan()
		s.announce(true)
		s.objects.awaitRepairs()
	}
}

// announce has objects repair whatever is due, and tells the hooks of departures.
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
	leftToAnother = s.RepairAll(Pass{Departures: departures, Force: force})
	return s.RepairAll(Pass{Departures: departures, Force: force, Background: true}) || leftToAnother
}
