package peertest

// A process's lock can outlast its reaping. A reader of its /proc files, such as ps, keeps
// its memory for a moment, and the segment's mapping there keeps the file open. The kernel
// has no call that waits for another's lock without taking it, so these poll.

import (
	"slices"
	"time"

	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/tenant"
	"github.com/wakeup/wakeup/shm"
)

// AwaitGone returns once a reaped process has no lock on the segment at path.
func AwaitGone(path string, pid int) {
	file, err := glance.Open(path)
	if err != nil {
		return // then no segment is there
	}
	defer file.Close()
	waitWhile(func() (locked bool) {
		_ = glance.Read(file, func(seg *glance.Segment) error { // nobody is attached to what is no segment
			locked = slices.ContainsFunc(seg.Peers, func(p glance.Peer) bool { return p.PID == pid && p.State != glance.Dead })
			return nil
		})
		return locked
	})
}

// awaitGoneFrom does not bury the process, which a test may want to go unnoticed.
func awaitGoneFrom(seg *shm.Segment, pid int) {
	waitWhile(func() bool {
		return slices.ContainsFunc(seg.Peers(), func(p shm.Peer) bool {
			return p.PID == pid && tenant.Of(seg).Who(glance.Process(p.Process)).State != glance.Dead
		})
	})
}

func waitWhile(locked func() bool) {
	for start := time.Now(); locked(); time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > Patience {
			panic("a reaped process keeps its lock on the segment")
		}
	}
}
