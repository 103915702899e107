package segment

import "time"

// SuspendWatch stalls s's watch, after at most one more sweep, until resume.
func SuspendWatch(s *Segment) (resume func()) {
	s.recoverMu.Lock()
	return s.recoverMu.Unlock
}

// LastSweep returns a value that changes as each sweep ends, or 0 during one.
func LastSweep(s *Segment) int64 {
	if stamp := s.head.patrol.Load(); stamp&unfinished == 0 {
		return stamp
	}
	return 0
}

// Patrol is one wake of s's watch, with the header showing a sweep that began at
// a time, and one after since being wanted. It reports whether s swept, and whether it would look again soon.
func Patrol(s *Segment, began, since time.Time, finished, seenBefore bool) (swept, again bool) {
	stamp, seen := began.UnixNano()|unfinished, int64(0)
	if finished {
		stamp &^= unfinished
	}
	if seenBefore {
		seen = stamp
	}
	s.head.patrol.Store(stamp)
	again = !s.patrol(seen, since)
	return s.head.patrol.Load() != stamp, again
}

// Tables returns the header's bytes after the identity.
func Tables(s *Segment) []byte { return s.mem[cacheLine:headerSize] }

// StopPolling leaves s to events and prompts alone.
func StopPolling(s *Segment) { s.alarm.stop() }

// MissPrompt leaves s with a departure that only its poll will announce.
func MissPrompt(s *Segment) { s.announced.Add(^uint64(0)) }

// Lookouts returns the attachments that have seats.
func Lookouts(s *Segment) (seated []Process) {
	for i := range s.head.seats {
		if p := holderOf(s.head.seats[i].Load()); s.Alive(p) {
			seated = append(seated, p)
		}
	}
	return seated
}

// Prompts returns how often p has been prompted.
func Prompts(s *Segment, p Process) uint32 { return s.listenerOf(p).prompts.Load() }

// DropLock makes s look dead, with no event.
func DropLock(s *Segment) error { return unlockBytes(s.file, livenessByte(s.self.Index()), 1) }

// SetVersion makes a region one that another build has made.
func SetVersion(s *Segment, name string, version uint8) {
	r, _ := s.lastRegion(name, descriptor.isCurrent)
	r.version = version
	r.entry.descriptor.Store(r.pack())
}

// HeaderSize is what a segment takes besides its room.
var HeaderSize = int64(headerSize)

// LateLock is how long a lookout goes on sweeping after an event.
const LateLock = lateLock

// SweepAge returns the age of the poll's stamp.
func SweepAge(s *Segment) time.Duration { return time.Since(time.Unix(0, s.head.patrol.Load())) }

// Duties returns what tells s from attachments that repair other things.
func Duties(s *Segment) uint64 { return s.listener().duties.Load() }
