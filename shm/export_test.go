package shm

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

// Tables returns the header's bytes after the identity.
func Tables(s *Segment) []byte { return s.mem[cacheLine:headerSize] }
