package segment

import "time"

// SuspendPoll stalls s's poll, after at most one more scan, until resume.
func SuspendPoll(s *Segment) (resume func()) {
	s.recoverMu.Lock()
	return s.recoverMu.Unlock
}

// LastScan returns a value that changes as each scan ends, or 0 during one.
func LastScan(s *Segment) int64 {
	if stamp := s.head.lastScan.Load(); stamp&unfinished == 0 {
		return stamp
	}
	return 0
}

// ScanIfDue is one wake of s's poll, which wants a scan from after since, with the header showing
// one that began at a time. It reports whether s scanned, and whether it would look again soon.
func ScanIfDue(s *Segment, began, since time.Time, finished, seenBefore bool) (scanned, again bool) {
	stamp, seen := began.UnixNano()|unfinished, int64(0)
	if finished {
		stamp &^= unfinished
	}
	if seenBefore {
		seen = stamp
	}
	s.head.lastScan.Store(stamp)
	again = !s.scanIfDue(seen, since)
	return s.head.lastScan.Load() != stamp, again
}

// Tables returns the header's bytes after the identity.
func Tables(s *Segment) []byte { return s.mem[cacheLine:headerSize] }

// StopPolling leaves s to events and notifications alone.
func StopPolling(s *Segment) { s.alarm.stop() }

// MissNotification leaves s with a departure that only its poll will announce.
func MissNotification(s *Segment) { s.announced.Add(^uint64(0)) }

// Detectors returns the attachments that have positions.
func Detectors(s *Segment) (holders []Process) {
	for i := range s.head.positions {
		if p := holderOf(s.head.positions[i].Load()); s.Alive(p) {
			holders = append(holders, p)
		}
	}
	return holders
}

// Notifications returns how often p has been notified.
func Notifications(s *Segment, p Process) uint32 { return s.listenerOf(p).notifications.Load() }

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

// LateLock is how long a detector goes on scanning after an event.
const LateLock = lateLock

// ScanAge returns the age of the poll's stamp.
func ScanAge(s *Segment) time.Duration { return time.Since(time.Unix(0, s.head.lastScan.Load())) }

// Subscriptions returns what tells s from attachments that repair other things.
func Subscriptions(s *Segment) uint64 { return s.listener().subscriptions.Load() }
