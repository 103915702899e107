package segment

// A process that is stopped or frozen may owe a wake, or half of a step, and leaves no trace of it.
// So the poll counts such halts, and each has the repairs follow that a death in a step would.
//
// A halt is counted again only if the process has run in between, so a long one costs no more than
// a short one. Its CPU time tells that exactly. In another PID namespace the kernel cannot be asked,
// and only its polls tell: there a long silence counts as a halt, and two halts with no poll between as one.

import (
	"sync/atomic"
	"time"
)

// A lastHalt is how far a process had got when its halt was counted. Scanners in
// different namespaces go by different words, or each would undo the other's record.
type lastHalt struct{ cpuTime, polled atomic.Int64 }

// noteHalts asks only about the processes that have missed a poll.
func (s *Segment) noteHalts() {
	for p := range s.head.attachedFrom(0) {
		said, last := &s.head.selfReports[p.Index()], &s.head.lastHalts[p.Index()]
		progress, counted := said.lastPolled(), &last.polled
		overdue := time.Since(time.Unix(0, progress)).Abs() - period // the clock may have been set back
		if p == s.self || overdue <= fresh {
			continue
		}
		who := s.Who(p)
		if who.State == Dead || !judge(who.Identity, overdue, true).isHalted() {
			continue
		}
		if who.Namespace != 0 && !who.IsForeign() {
			if used, err := cpuTime(who.PID); err == nil {
				progress, counted = int64(used), &last.cpuTime
			}
		}
		if counted.Load() != progress {
			s.head.halts.Add(1) // first, so that a death here only counts it twice
			counted.Store(progress)
		}
	}
}

// Halts rises for each stop or freeze of a process that lasts for two seconds, or four in another PID namespace.
func (s *Segment) Halts() uint64 { return s.head.halts.Load() }
