package shm

// SuspendWatch stalls s's watch, after at most one more sweep, until resume.
func SuspendWatch(s *Segment) (resume func()) {
	s.recoverMu.Lock()
	return s.recoverMu.Unlock
}

// Sweeps returns the watcher's heartbeat.
func Sweeps(s *Segment) uint64 { return s.head.sweeps.Load() }

// Tables returns the header's bytes after the identity.
func Tables(s *Segment) []byte { return s.mem[cacheLine:headerSize] }
