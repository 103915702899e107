package shm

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
// a time. It reports whether s swept, and whether it would look again soon.
func Patrol(s *Segment, began time.Time, finished, seenBefore bool) (swept, again bool) {
	stamp, seen := began.UnixNano()|unfinished, int64(0)
	if finished {
		stamp &^= unfinished
	}
	if seenBefore {
		seen = stamp
	}
	s.head.patrol.Store(stamp)
	again = !s.patrol(seen)
	return s.head.patrol.Load() != stamp, again
}

// Tables returns the header's bytes after the identity.
func Tables(s *Segment) []byte { return s.mem[cacheLine:headerSize] }
